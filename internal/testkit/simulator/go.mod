module github.com/findconv/findconv/internal/testkit/simulator

go 1.26

require (
	github.com/findconv/findconv v0.0.0
	github.com/pkg/errors v0.9.1
	github.com/sarchlab/akita/v4 v4.9.0
	github.com/sarchlab/mgpusim/v4 v4.2.0
	github.com/x448/float16 v0.8.4
)

require (
	github.com/klauspost/cpuid/v2 v2.4.2 // indirect
	github.com/rs/xid v1.6.0 // indirect
	github.com/tebeka/atexit v0.3.0 // indirect
	github.com/vmihailenco/msgpack/v5 v5.4.1 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	golang.org/x/sys v0.47.0 // indirect
)

replace github.com/findconv/findconv => ../../..
