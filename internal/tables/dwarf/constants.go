package dwarf

// The constants here have the standard's names in Go's spelling: utSplitType is
// DW_UT_split_type, and formGNURefAlt is DW_FORM_GNU_ref_alt.

// Unit types, DW_UT_* (7.5.1).
const (
	utCompile      = 0x01
	utType         = 0x02
	utPartial      = 0x03
	utSkeleton     = 0x04
	utSplitCompile = 0x05
	utSplitType    = 0x06
)

// Tags, DW_TAG_* (7.5.3).
const (
	tagArrayType         = 0x01
	tagClassType         = 0x02
	tagEnumerationType   = 0x04
	tagFormalParameter   = 0x05
	tagLexicalBlock      = 0x0b
	tagPointerType       = 0x0f
	tagReferenceType     = 0x10
	tagCompileUnit       = 0x11
	tagStructureType     = 0x13
	tagSubroutineType    = 0x15
	tagUnionType         = 0x17
	tagInlinedSubroutine = 0x1d
	tagModule            = 0x1e
	tagWithStmt          = 0x22
	tagCatchBlock        = 0x25
	tagConstType         = 0x26
	tagSubprogram        = 0x2e
	tagTryBlock          = 0x32
	tagInterfaceType     = 0x38
	tagNamespace         = 0x39
	tagSharedType        = 0x40
	tagCallSite          = 0x48
	tagSkeletonUnit      = 0x4a
	tagImmutableType     = 0x4b
	tagGNUCallSite       = 0x4109
)

// An attribute is one of the DW_AT_* that this package reads. They are numbered
// densely, and not by their encodings, so that an entry can hold them in an array.
type attribute uint8

const (
	atIgnored attribute = iota
	atSibling
	atName
	atStmtList
	atLowPC
	atHighPC
	atLanguage
	atCompDir
	atAbstractOrigin
	atArtificial
	atDeclLine
	atSpecification
	atType
	atRanges
	atCallColumn
	atCallFile
	atCallLine
	atLinkageName
	atStrOffsetsBase
	atAddrBase
	atRnglistsBase
	atDwoName
	atGNUDwoID
	atGNURangesBase
	atGNUDiscriminator
	atZigParent
	atCallPC
	atCallTailCall
	atCallAllTailCalls
	attributeCount
)

// standardAttributes is indexed by the encodings of 7.5.4.
var standardAttributes = [0x80]attribute{
	0x01: atSibling,
	0x03: atName,
	0x10: atStmtList,
	0x11: atLowPC,
	0x12: atHighPC,
	0x13: atLanguage,
	0x1b: atCompDir,
	0x31: atAbstractOrigin,
	0x34: atArtificial,
	0x3b: atDeclLine,
	0x47: atSpecification,
	0x49: atType,
	0x55: atRanges,
	0x57: atCallColumn,
	0x58: atCallFile,
	0x59: atCallLine,
	0x6e: atLinkageName,
	0x72: atStrOffsetsBase,
	0x73: atAddrBase,
	0x74: atRnglistsBase,
	0x76: atDwoName,
	0x7a: atCallAllTailCalls, // DW_AT_call_all_calls implies it,
	0x7b: atCallAllTailCalls, // and so does DW_AT_call_all_source_calls
	0x7c: atCallAllTailCalls,
	0x7d: atLowPC,          // DW_AT_call_return_pc, for which DWARF 4 has that
	0x7f: atAbstractOrigin, // DW_AT_call_origin, likewise
}

// attributeOf returns the attribute with a standard or a vendor's encoding.
func attributeOf(encoding uint64) attribute {
	if encoding < uint64(len(standardAttributes)) {
		return standardAttributes[encoding]
	}
	switch encoding {
	case 0x81:
		return atCallPC
	case 0x82, 0x2115: // the second is DW_AT_GNU_tail_call
		return atCallTailCall
	case 0x2116, 0x2117, 0x2118: // DW_AT_GNU_all_tail_call_sites, and the two that imply it
		return atCallAllTailCalls
	case 0x2007: // DW_AT_MIPS_linkage_name
		return atLinkageName
	case 0x2130: // DW_AT_GNU_dwo_name
		return atDwoName
	case 0x2131: // DW_AT_GNU_dwo_id
		return atGNUDwoID
	case 0x2132: // DW_AT_GNU_ranges_base
		return atGNURangesBase
	case 0x2133: // DW_AT_GNU_addr_base
		return atAddrBase
	case 0x2136: // DW_AT_GNU_discriminator
		return atGNUDiscriminator
	case 0x2ccd: // DW_AT_ZIG_parent
		return atZigParent
	}
	return atIgnored
}

// Forms, DW_FORM_* (7.5.6).
const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formData1         = 0x0b
	formFlag          = 0x0c
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRef2          = 0x12
	formRef4          = 0x13
	formRef8          = 0x14
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formRefSup4       = 0x1c
	formStrpSup       = 0x1d
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formRefSig8       = 0x20
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formRefSup8       = 0x24
	formStrx1         = 0x25
	formStrx2         = 0x26
	formStrx3         = 0x27
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx2        = 0x2a
	formAddrx3        = 0x2b
	formAddrx4        = 0x2c
	formGNUAddrIndex  = 0x1f01
	formGNUStrIndex   = 0x1f02
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21

	formLLVMAddrxOffset = 0x2001
)

// The languages, DW_LANG_* (7.12), whose functions are named with their scopes.
const (
	langAda83        = 0x03
	langCPlusPlus    = 0x04
	langFortran77    = 0x07
	langFortran90    = 0x08
	langAda95        = 0x0d
	langFortran95    = 0x0e
	langObjCPlusPlus = 0x11
	langD            = 0x13
	langCPlusPlus03  = 0x19
	langCPlusPlus11  = 0x1a
	langRust         = 0x1c
	langCPlusPlus14  = 0x21
	langFortran03    = 0x22
	langFortran08    = 0x23
	langZig          = 0x27
	langCPlusPlus17  = 0x2a
	langCPlusPlus20  = 0x2b
	langFortran18    = 0x2d
	langAda2005      = 0x2e
	langAda2012      = 0x2f
	langCPlusPlus23  = 0x3a
	langFortran23    = 0x3f
)

// A line program's standard opcodes, DW_LNS_*, extended opcodes, DW_LNE_*, and
// the content types of its header, DW_LNCT_* (7.22).
const (
	extendedOpcode = 0x00 // a length and a DW_LNE_* follow

	lnsCopy           = 0x01
	lnsAdvancePC      = 0x02
	lnsAdvanceLine    = 0x03
	lnsSetFile        = 0x04
	lnsSetColumn      = 0x05
	lnsNegateStmt     = 0x06
	lnsConstAddPC     = 0x08
	lnsFixedAdvancePC = 0x09

	lneEndSequence      = 0x01
	lneSetAddress       = 0x02
	lneDefineFile       = 0x03
	lneSetDiscriminator = 0x04

	lnctPath           = 0x1
	lnctDirectoryIndex = 0x2
)

// Range list entries, DW_RLE_* (7.25).
const (
	rleEndOfList    = 0x00
	rleBaseAddressx = 0x01
	rleStartxEndx   = 0x02
	rleStartxLength = 0x03
	rleOffsetPair   = 0x04
	rleBaseAddress  = 0x05
	rleStartEnd     = 0x06
	rleStartLength  = 0x07
)

// The columns of a .dwp file's index, DW_SECT_* (7.3.5). Version 2 of the index
// has no range lists, and gives 8 another meaning.
const (
	sectInfo       = 1
	sectAbbrev     = 3
	sectStrOffsets = 6
	sectRnglists   = 8
)

// lebMore is the bit of a LEB128 byte that says another follows (7.6). A byte
// below it is a whole number, which the fast paths read in place.
const lebMore = 0x80
