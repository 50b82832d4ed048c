package testkit

import "testing"

func reportsAddress(testing.TB) bool { return false }
