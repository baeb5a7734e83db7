module github.com/quern/quern/internal/simd/gen

go 1.26.0
