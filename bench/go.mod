module github.com/offband-format/offband/bench

go 1.26.0

require github.com/offband-format/offband v0.0.0

replace github.com/offband-format/offband => ../
