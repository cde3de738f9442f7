//go:build linux && cgo

package cuda

// cudnnBackendDescriptorType_t
const (
	convolutionDescriptor    = 1
	engineDescriptor         = 2
	configDescriptor         = 3
	heuristicsDescriptor     = 4
	planDescriptor           = 5
	knobDescriptor           = 7
	forwardDescriptor        = 10
	backwardFilterDescriptor = 11
	backwardDataDescriptor   = 12
	graphDescriptor          = 15
	packDescriptor           = 16
	tensorDescriptor         = 17
)

// cudnnBackendAttributeType_t
const (
	typeHandle          = 0
	typeDataType        = 1
	typeInt64           = 3
	typeFloat           = 4
	typeDouble          = 5
	typePointer         = 6
	typeConvolutionMode = 7
	typeHeuristicsMode  = 8
	typeKnobType        = 9
	typeNumericalNote   = 11
	typeDescriptor      = 15
	typeBehaviorNote    = 19
)

// cudnnBackendAttributeName_t. Those of the three operations are in the table operations.
const (
	convolutionSumType   = 100
	convolutionMode      = 101
	convolutionDilations = 102
	convolutionStrides   = 103
	convolutionPadEnd    = 104
	convolutionPadStart  = 105
	convolutionAxes      = 106
	heuristicsMode       = 200
	heuristicsGraph      = 201
	heuristicsResults    = 202
	configEngine         = 300
	configKnobs          = 302
	planHandle           = 400
	planConfig           = 401
	planWorkspace        = 402
	knobType             = 600
	knobValue            = 601
	graphHandle          = 800
	graphOperations      = 801
	tensorAlignment      = 900
	tensorDataType       = 901
	tensorSizes          = 902
	tensorStrides        = 903
	tensorID             = 906
	packIDs              = 1000
	packPointers         = 1001
	packWorkspace        = 1003
	engineIndex          = 1301
	engineNumericalNotes = 1303
	engineBehaviorNotes  = 1305
)

// cudnnBackendNumericalNote_t
const (
	noteTensorCore       = 0
	noteDownConverts     = 1
	noteReducedPrecision = 2
	noteNondeterministic = 4
	noteStrictNaN        = 9
)

// Values of other enums, and the lengths of lists.
const (
	dataFloat          = 0
	dataDouble         = 1
	crossCorrelation   = 1
	heuristicsFallback = 2
	heuristicsA        = 3
	behaviorCompiles   = 0

	maxNotes = 10
	maxKnobs = 44
)

// operations has the descriptor of each pass, and the names of its attributes, with the tensors by conv.Role.
var operations = [...]struct {
	descriptor, alpha, beta, convolution int
	tensors                              [3]int
}{
	{forwardDescriptor, 700, 701, 702, [3]int{704, 703, 705}},
	{backwardDataDescriptor, 706, 707, 708, [3]int{710, 709, 711}},
	{backwardFilterDescriptor, 712, 713, 714, [3]int{716, 715, 717}},
}
