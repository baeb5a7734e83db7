package autograd

import "github.com/quern/quern/tensor"

type (
	values   = []Value
	function = func(x values) Value
)

var (
	none    Value
	plain   Epilogue
	relu    = Epilogue{Clamp: ReLU()}
	relu6   = Epilogue{Clamp: Clamp{0, 6}}
	same    = Window{Padding: [4]int{1, 1, 1, 1}}
	halve   = Window{Stride: [2]int{2, 2}, Padding: same.Padding}
	labels  = []int{2, 0, 4, 2}
	classes = []float32{0.5, 1, 2, 0, 3}
	samples = []float32{1, 0, 0.25, 2}
)

// cases has the twin of each case in testdata/golden.py, which chooses the inputs.
var cases = map[string]function{
	"add":                 binary(Value.Add),
	"add broadcast":       binary(Value.Add),
	"add channel":         binary(Value.Add),
	"add twice":           func(x values) Value { return x[0].Add(x[0]) },
	"sub":                 binary(Value.Sub),
	"sub broadcast":       binary(Value.Sub),
	"mul":                 binary(Value.Mul),
	"mul spatial":         binary(Value.Mul),
	"mul scalar":          binary(Value.Mul),
	"mul twice":           func(x values) Value { return x[0].Mul(x[0]).Add(x[0]) },
	"div":                 binary(Value.Div),
	"maximum":             binary(Value.Maximum),
	"minimum":             binary(Value.Minimum),
	"pow":                 binary(Value.PowValue),
	"power 3":             with(Value.Pow, 3),
	"power -2":            with(Value.Pow, -2),
	"power 0.5":           with(Value.Pow, 0.5),
	"power 1.75":          with(Value.Pow, 1.75),
	"power 0":             with(Value.Pow, 0),
	"scale and shift":     func(x values) Value { return x[0].Scale(1.5).Shift(-2) },
	"neg":                 unary(Value.Neg),
	"abs":                 unary(Value.Abs),
	"sqrt":                unary(Value.Sqrt),
	"exp":                 unary(Value.Exp),
	"log":                 unary(Value.Log),
	"erf":                 unary(Value.Erf),
	"relu":                unary(Value.ReLU),
	"relu6":               func(x values) Value { return x[0].HardTanh(0, 6) },
	"leaky relu":          with(Value.LeakyReLU, 0.125),
	"elu":                 with(Value.ELU, 0.75),
	"sigmoid":             unary(Value.Sigmoid),
	"sigmoid extreme":     unary(Value.Sigmoid),
	"tanh":                unary(Value.Tanh),
	"gelu":                unary(Value.GELU),
	"gelu extreme":        unary(Value.GELU),
	"silu":                unary(Value.SiLU),
	"silu extreme":        unary(Value.SiLU),
	"softplus":            unary(Value.Softplus),
	"hard sigmoid":        unary(Value.HardSigmoid),
	"hard swish":          unary(Value.HardSwish),
	"sum":                 over(Value.Sum),
	"sum axes":            over(Value.Sum, 0, -1),
	"sum size 1":          over(Value.Sum, 1),
	"mean channels":       func(x values) Value { return x[0].Mean(1).Unsqueeze(1) },
	"mean image":          over(Value.Mean, 2, 3),
	"max":                 over(Value.Max),
	"max tied":            over(Value.Max, 1, 3),
	"softmax":             with(Value.Softmax, -1),
	"softmax channels":    with(Value.Softmax, 1),
	"softmax extreme":     with(Value.Softmax, 1),
	"log softmax":         with(Value.LogSoftmax, 0),
	"log softmax extreme": with(Value.LogSoftmax, 1),

	"matmul":               binary(Value.MatMul),
	"matmul shared":        binary(Value.MatMul),
	"matmul broadcast":     binary(Value.MatMul),
	"matmul twice":         func(x values) Value { return x[0].MatMul(x[0]) },
	"linear":               func(x values) Value { return Linear(x[0], x[1], x[2], plain) },
	"linear batch 1":       func(x values) Value { return Linear(x[0], x[1], none, plain) },
	"linear fused":         func(x values) Value { return Linear(x[0], x[1], x[2], skip(x[3])) },
	"linear broadcast add": func(x values) Value { return Linear(x[0], x[1], none, skip(x[2])) },
	"conv":                 func(x values) Value { return Conv2d(x[0], x[1], x[2], same, 1, plain) },
	"conv batch 1":         func(x values) Value { return Conv2d(x[0], x[1], none, Window{}, 1, plain) },
	"conv 1x1":             func(x values) Value { return Conv2d(x[0], x[1], x[2], Window{}, 1, plain) },
	"conv asymmetric":      func(x values) Value { return Conv2d(x[0], x[1], none, lopsided, 1, plain) },
	"conv grouped":         func(x values) Value { return Conv2d(x[0], x[1], x[2], halve, 2, plain) },
	"conv depthwise":       func(x values) Value { return Conv2d(x[0], x[1], none, same, 5, relu6) },
	"conv fused":           func(x values) Value { return Conv2d(x[0], x[1], x[2], same, 1, skip(x[0])) },

	"batch norm":            func(x values) Value { return BatchNorm(x[0], norm(3, x[1], x[2], true), plain) },
	"batch norm batch 1":    func(x values) Value { return BatchNorm(x[0], norm(5, x[1], x[2], true), plain) },
	"batch norm vectors":    func(x values) Value { return BatchNorm(x[0], norm(5, none, none, true), plain) },
	"batch norm offset":     func(x values) Value { return BatchNorm(x[0], norm(3, x[1], x[2], true), plain) },
	"batch norm fused":      func(x values) Value { return BatchNorm(x[0], norm(3, x[1], x[2], true), skip(x[3])) },
	"batch norm evaluation": func(x values) Value { return BatchNorm(x[0], norm(3, x[1], x[2], false), relu) },
	"batch norm statistics": unary(updated),
	"conv norm":             func(x values) Value { return ConvNorm(x[0], x[1], halve, 1, norm(5, x[2], x[3], true), relu6) },
	"conv norm evaluation":  func(x values) Value { return ConvNorm(x[0], x[1], Window{}, 1, norm(3, x[2], x[3], false), skip(x[0])) },
	"residual block":        residual,
	"layer norm":            func(x values) Value { return LayerNorm(x[0], x[1], x[2], 1e-5) },
	"layer norm offset":     func(x values) Value { return LayerNorm(x[0], x[1], none, 1e-5) },

	"max pool":            with(MaxPool2d, Pool{Kernel: [2]int{2, 2}}),
	"max pool tied":       with(MaxPool2d, Pool{Kernel: [2]int{3, 3}, Window: halve, CeilMode: true}),
	"max pool dilated":    with(MaxPool2d, Pool{Kernel: [2]int{2, 2}, Window: Window{Stride: [2]int{1, 1}, Dilation: [2]int{2, 2}}}),
	"avg pool":            with(AvgPool2d, Pool{Kernel: [2]int{3, 3}, Window: halve, CeilMode: true}),
	"avg pool excluding":  with(AvgPool2d, Pool{Kernel: [2]int{3, 3}, Window: halve, ExcludePadding: true}),
	"adaptive avg global": func(x values) Value { return AdaptiveAvgPool2d(x[0], 1, 1) },
	"adaptive avg even":   func(x values) Value { return AdaptiveAvgPool2d(x[0], 2, 2) },
	"adaptive avg uneven": func(x values) Value { return AdaptiveAvgPool2d(x[0], 3, 3) },
	"adaptive max global": func(x values) Value { return AdaptiveMaxPool2d(x[0], 1, 1) },
	"adaptive max uneven": func(x values) Value { return AdaptiveMaxPool2d(x[0], 3, 3) },

	"reshape":             over(Value.Reshape, 3, -1, 2),
	"flatten":             unary(Value.Flatten),
	"permute":             over(Value.Permute, 2, 0, 3, 1),
	"permute to last":     over(Value.Permute, 0, 2, 3, 1),
	"transpose":           over(Value.Permute, -1, 0),
	"slice":               func(x values) Value { return x[0].Slice(1, 1, -1) },
	"weightless shortcut": func(x values) Value { return x[0].Every(2, 2).Every(3, 2).Pad(1, 1, 2) },
	"concat channels":     func(x values) Value { return Concat(1, x[0], x[1], x[0]) },
	"concat batch":        func(x values) Value { return Concat(0, x...) },
	"gather":              func(x values) Value { return x[0].Gather(0, []int{3, 0, 3, -2}) },
	"gather channels":     func(x values) Value { return x[0].Gather(1, []int{2, 2}) },
	"detach":              func(x values) Value { return x[0].Mul(x[0].Detach()) },

	"cross entropy":         func(x values) Value { return CrossEntropy(x[0], labels) },
	"cross entropy batch 1": func(x values) Value { return Weighting{Smoothing: 0.25}.CrossEntropy(x[0], labels[:1]) },
	"cross entropy extreme": func(x values) Value { return CrossEntropy(x[0], labels) },
	"cross entropy classes": func(x values) Value { return Weighting{classes, nil, 0.25}.CrossEntropy(x[0], labels) },
	"cross entropy samples": func(x values) Value { return Weighting{classes, samples, 0.25}.CrossEntropy(x[0], labels) },
	"bce":                   binary(BCEWithLogits),
	"bce extreme":           binary(BCEWithLogits),
	"mse":                   binary(MSE),
	"own operation":         func(x values) Value { return product.Apply(x...) },
}

var lopsided = Window{Stride: [2]int{2, 1}, Dilation: [2]int{1, 2}, Padding: [4]int{1, 0, 0, 2}}

var product = Op{
	Name:    "product",
	Forward: func(in []*tensor.Tensor) *tensor.Tensor { return in[0].Mul(in[1]) },
	Backward: func(in []*tensor.Tensor, _, grad *tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad.Mul(in[1]), grad.Mul(in[0])}
	},
}

func unary(f func(Value) Value) function { return func(x values) Value { return f(x[0]) } }

func binary(f func(a, b Value) Value) function { return func(x values) Value { return f(x[0], x[1]) } }

func with[T any](f func(Value, T) Value, arg T) function {
	return func(x values) Value { return f(x[0], arg) }
}

func over(f func(Value, ...int) Value, axes ...int) function {
	return func(x values) Value { return f(x[0], axes...) }
}

func skip(x Value) Epilogue { return Epilogue{Add: x, Clamp: ReLU()} }

func norm(channels int, weight, bias Value, training bool) Norm {
	n := Norm{weight, bias, tensor.New(channels), tensor.New(channels), 1e-5, 0.1, training}
	for c := range channels {
		n.Mean.Set(float32(c)/4-0.5, c)
		n.Var.Set(float32(c)/2+0.5, c)
	}
	return n
}

func updated(x Value) Value {
	n := norm(x.Dim(1), none, none, true)
	BatchNorm(x, n, plain)
	return x.Tape().Input(tensor.Concat(0, n.Mean, n.Var)).Add(x.Mean())
}

func residual(x values) Value {
	in, c := x[0].ReLU(), x[0].Dim(1)
	inner := ConvNorm(in, x[1], same, 1, norm(c, x[3], x[4], true), relu)
	return ConvNorm(inner, x[2], same, 1, norm(c, x[3], x[4], true), skip(in))
}
