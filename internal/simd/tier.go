package simd

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// A tier is an instruction set and the block sizes that suit it.
type tier struct {
	name string
	code *[kernelCount]uintptr // entry points; nil for the Go twins
	tiles
	depth int  // terms of a product summed at a time
	deep  int  // the same in a GEMM
	dot   bool // the CPU has a dot-product instruction for bytes
}

// tiles are the sizes that a tier's assembly was generated for.
type tiles struct {
	lanes     int     // floats in a vector
	vectors   int     // width of the widest register tile
	rows      [][]int // for each variant of a format, the height of the tile that is 1, 2, ... vectors wide
	square    int     // side of a transposed block
	registers int
}

var (
	generic  = tier{name: "generic", tiles: tiles{lanes: 4, vectors: 4}, depth: 256, deep: 256}
	tiers    = append(nativeTiers(), &generic) // best first
	active   = tiers[0]
	startErr error
)

func init() {
	if name := os.Getenv("QUERN_ISA"); name != "" {
		if err := Use(name); err != nil {
			startErr = fmt.Errorf("QUERN_ISA: %w", err)
		}
	}
}

// Err reports a QUERN_ISA that could not be followed. The best tier runs then.
func Err() error { return startErr }

// Tier names the tier in use.
func Tier() string { return active.name }

// Tiers names the tiers that this build can run on this CPU, best first.
func Tiers() []string {
	names := make([]string, len(tiers))
	for i, t := range tiers {
		names[i] = t.name
	}
	return names
}

// Use changes the tier, for tests and benchmarks. No kernel may be running, and
// operands packed for another tier become useless.
func Use(name string) error {
	for _, t := range tiers {
		if t.name == name {
			active = t
			return nil
		}
	}
	return fmt.Errorf("tier %q is not available on this CPU, which has %s", name, strings.Join(Tiers(), ", "))
}

// CPU names the processor.
func CPU() string {
	if name := strings.TrimSpace(cpuid.CPU.BrandName); name != "" {
		return name
	}
	return runtime.GOARCH
}

// Lanes returns the number of floats in a vector.
func Lanes() int { return active.lanes }

// Panel returns the number of columns in a panel of a Product's B.
func Panel() int { return active.lanes * active.vectors }

// Depth returns how many terms of a long product to sum at a time. It fixes the
// order of the sum, so it depends on the tier alone and not on the caches.
func Depth() int { return active.depth }

// GemmDepth is Depth for a GEMM. Where no useful panel fits the first cache, a
// deeper one costs no more to read, and saves passes over a large result.
func GemmDepth() int { return active.deep }

// L2 returns the number of floats that one core's second-level cache holds.
func L2() int {
	if size := cpuid.CPU.Cache.L2; size > 0 {
		return min(max(size, 256<<10), 2<<20) / 4 // a larger one is shared
	}
	return 512 << 10 / 4
}

// FetchesFarRows reports whether the CPU prefetches for a load that moves on by any stride, as Zen 5 does.
func FetchesFarRows() bool { return cpuid.CPU.VendorID == cpuid.AMD && cpuid.CPU.Family >= 0x1a }
