package store

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyAHelloHasATimeLimit(t *testing.T) {
	defer func(old time.Duration) { helloTimeout = old }(helloTimeout)
	helloTimeout = 500 * time.Millisecond
	s, err := Serve(Config{Memory: 1 << 20})
	require.NoError(t, err)
	defer s.Close()
	c, err := Dial(s.Address())
	require.NoError(t, err)
	defer c.Close()
	_, err = c.Stats()
	require.NoError(t, err)

	silent, err := net.Listen("unix", s.Address()+"-silent")
	require.NoError(t, err)
	defer silent.Close()
	_, err = Dial(silent.Addr().String())
	require.ErrorIs(t, err, ErrUnavailable)
	require.ErrorContains(t, err, "nothing answered")

	_, err = c.Stats()
	require.NoError(t, err)
}
