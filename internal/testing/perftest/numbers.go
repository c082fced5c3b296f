package perftest

// Types of record: PERF_RECORD_*. Those from 64 up are written by perf, not the kernel.
const (
	recordMmap              = 1
	recordLost              = 2
	recordComm              = 3
	recordExit              = 4
	recordFork              = 7
	recordSample            = 9
	recordMmap2             = 10
	recordKsymbol           = 17
	recordCallchainDeferred = 22
	recordHeaderAttr        = 64
	recordHeaderBuildID     = 67
	recordFinishedRound     = 68
	recordTimeConv          = 79
	recordHeaderFeature     = 80
	recordCompressed        = 81
	recordCompressed2       = 83
)

// Bits of a record's misc field: PERF_RECORD_MISC_*. Each type of record has its own.
const (
	miscMmapData    = 1 << 13
	miscMmapBuildID = 1 << 14
	miscCommExec    = 1 << 13
	miscBuildIDSize = 1 << 15
)

// Features of a recording's header: HEADER_*.
const (
	featureBuildID    = 2
	featureHostname   = 3
	featureOSRelease  = 4
	featureArch       = 6
	featureEventDesc  = 12
	featureDirFormat  = 24
	featureCompressed = 27
	featureUnknown    = 200 // no perf has it, so a reader must skip it
)

// Types of record in a jitdump: JIT_CODE_*.
const (
	jitCodeLoad          = 0
	jitCodeMove          = 1
	jitCodeDebugInfo     = 2
	jitCodeUnwindingInfo = 4
)
