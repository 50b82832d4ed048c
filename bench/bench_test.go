// Package bench compares offband with its peers. Each benchmark is named
// Job/case/library, and checks its result.
package bench

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}
