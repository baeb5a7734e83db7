//go:build !purego

#include "textflag.h"

// Kernels are frameless leaves that find their arguments through AX.
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ entry+0(FP), BX
	MOVQ args+8(FP), AX
	JMP  BX
