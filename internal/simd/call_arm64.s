//go:build !purego

#include "textflag.h"

// Kernels are frameless leaves that find their arguments through R0.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-16
	MOVD entry+0(FP), R1
	MOVD args+8(FP), R0
	JMP  (R1)
