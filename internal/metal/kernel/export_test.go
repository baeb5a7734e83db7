package kernel

// Tiled reports whether a convolution of n images takes Winograd's method.
func (s ConvShape) Tiled(n int) bool { return s.packing(n, false).method == winograd }
