package testkit

import (
	"io"
	"net"

	"github.com/stretchr/testify/require"
)

// Converse sends input to a Unix socket, and returns all that comes back before
// the other end closes it.
func Converse(t require.TestingT, address string, input []byte) []byte {
	c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	require.NoError(t, err)
	defer c.Close()
	go func() { // the other end may close before it has read everything
		_, _ = c.Write(input)
		_ = c.CloseWrite()
	}()
	output, _ := io.ReadAll(c) // which resets the connection, once its output has been read
	return output
}
