// Package bench holds Quern's benchmarks, and tests that each timed workload
// computes the right result.
//
// Gemm, Sweep, TrainStep, Infer and TrainMemory time the public API. compare.py
// runs them in turns with OpenBLAS, PyTorch and ONNX Runtime:
//
//	python3 bench/compare.py --help
//
// Kernel times each family of kernels on every tier that the CPU has, beside pure
// Go and gonum. Its names are made for benchstat:
//
//	go test ./bench -run '^$' -bench Kernel -cpu 1 > kernels.txt
//	benchstat -col /impl kernels.txt
package bench
