package testkit

import "testing"

// RequireFaults skips the test unless this system lets a mapped file be truncated,
// and says at which address a read of the lost part faults. Windows does not do
// the first. qemu-aarch64 reports address 0, which Go takes for a nil pointer.
func RequireFaults(t testing.TB) {
	t.Helper()
	if !reportsAddress(t) {
		t.Skip("this system does not report reads of a truncated mapping")
	}
}
