package names

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/tinylib/msgp/msgp"

	"github.com/offband-format/offband/internal/decimal"
	"github.com/offband-format/offband/internal/format"
	"github.com/offband-format/offband/internal/mem"
	"github.com/offband-format/offband/tensor"
	"github.com/offband-format/offband/value"
)

// ErrNotLeaf is what [Append] returns for any other type.
var ErrNotLeaf = errors.New("not a leaf")

// Append appends x as MessagePack, name and all.
func Append(b []byte, x any) ([]byte, error) {
	switch x := x.(type) {
	case big.Int:
		return appendInt(b, &x), nil
	case *big.Int:
		if x == nil {
			return msgp.AppendNil(b), nil
		}
		return appendInt(b, x), nil
	case complex128:
		return msgp.AppendFloat64(msgp.AppendFloat64(list(b, "complex", 2), real(x)), imag(x)), nil
	case value.Decimal:
		if decimal.Parse(string(x)).Form == decimal.Invalid {
			return b, fmt.Errorf("%.40q is not a decimal number", x)
		}
		return msgp.AppendString(format.AppendName(b, "decimal"), string(x)), nil
	case uuid.UUID:
		return msgp.AppendBytes(format.AppendName(b, "uuid"), x[:]), nil
	case value.Date:
		c, err := civil(value.DateTime{Date: x})
		return msgp.AppendInt64(format.AppendName(b, "date"), c.seconds/day), err
	case value.Time:
		c, err := civil(value.DateTime{Date: value.Date{Year: 1970, Month: 1, Day: 1}, Time: x})
		if err != nil {
			return b, err
		}
		return c.appendZone(msgp.AppendBool(msgp.AppendInt64(list(b, "time", 3), c.seconds*second+c.nanos), c.fold))
	case value.DateTime:
		c, err := civil(x)
		if err != nil {
			return b, err
		}
		return c.append(b)
	case time.Time:
		return AppendTime(b, x)
	case time.Duration:
		seconds, nanos := int64(x)/second, int64(x)%second
		if nanos < 0 {
			seconds, nanos = seconds-1, nanos+second
		}
		return msgp.AppendInt64(msgp.AppendInt64(list(b, "timedelta", 2), seconds), nanos), nil
	case value.Zone:
		return (&clock{zoned: true, zone: x}).appendZone(format.AppendName(b, "timezone"))
	case value.Scalar:
		if _, err := x.Tensor(); err != nil {
			return b, err
		}
		return msgp.AppendBytes(format.AppendDType(list(b, "numpy.scalar", 2), x.DType), x.Bytes), nil
	case tensor.DType:
		dtype := format.AppendDType(nil, x)
		_, err := format.ParseDType(dtype)
		return append(format.AppendName(b, "numpy.dtype"), dtype...), err
	}
	return b, ErrNotLeaf
}

// leaf is the reverse of [Append].
func (p *parts) leaf() any {
	switch p.name {
	case "int":
		digits := bytes.Clone(p.next(format.Bin).Data)
		slices.Reverse(digits)
		x := new(big.Int).SetBytes(digits)
		if len(digits) > 0 && digits[0] >= 0x80 {
			x.Sub(x, modulus(digits))
		}
		if x.IsInt64() {
			return x.Int64()
		} else if x.IsUint64() {
			return x.Uint64()
		}
		return x
	case "complex":
		p.list(2)
		return complex(p.float(), p.float())
	case "decimal":
		text := mem.String(p.next(format.Str).Data)
		p.require(decimal.Parse(text).Form != decimal.Invalid)
		return value.Decimal(text)
	case "uuid":
		id, err := uuid.FromBytes(p.next(format.Bin).Data)
		p.require(err == nil)
		return id
	case "date":
		return dateOf(time.Unix(p.within(firstDay, lastDay)*day, 0).UTC())
	case "time":
		p.list(3)
		nanos := p.within(0, day*second-1)
		c := clock{nanos: nanos % second, fold: p.flag()}
		c.zone, c.zoned = p.zone()
		return c.timeOf(time.Unix(0, nanos).UTC())
	case Datetime:
		c := p.clock()
		return c.value()
	case "timedelta":
		return p.timedelta()
	case "timezone":
		zone, zoned := p.zone()
		p.require(zoned)
		return zone
	case "numpy.scalar":
		p.list(2)
		s := value.Scalar{DType: p.dtype(), Bytes: bytes.Clone(p.next(format.Bin).Data)}
		p.require(len(s.Bytes) == s.DType.Size())
		return s
	default:
		return p.dtype()
	}
}
