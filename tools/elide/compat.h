/* SPDX-License-Identifier: MIT */
/* Every difference between the versions of LLVM. Where it can, this gives the newest spelling. */
#ifndef MARKLOCK_ELIDE_COMPAT_H
#define MARKLOCK_ELIDE_COMPAT_H

#include <llvm/Analysis/CaptureTracking.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/InstructionSimplify.h>
#include <llvm/Analysis/MemoryBuiltins.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Scalar/SROA.h>

#if LLVM_VERSION_MAJOR >= 16
#include <llvm/TargetParser/Triple.h>
#else
#include <llvm/ADT/Triple.h>
#endif

#if LLVM_VERSION_MAJOR >= 22
#include <llvm/Plugins/PassPlugin.h>
#else
#include <llvm/Passes/PassPlugin.h>
#endif

namespace marklock
{
using namespace llvm;

#if LLVM_VERSION_MAJOR >= 14
inline void add_attribute(CallBase *call, Attribute attribute)
{
	call->addFnAttr(attribute);
}

inline bool only_writes_memory(const CallBase &call)
{
	return call.onlyWritesMemory();
}
#else
using OptimizationLevel = PassBuilder::OptimizationLevel;
using SROAPass = SROA;

inline void add_attribute(CallBase *call, Attribute attribute)
{
	call->addAttribute(AttributeList::FunctionIndex, attribute);
}

inline bool only_writes_memory(const CallBase &call)
{
	return call.doesNotReadMemory();
}

inline Constant *getInitialValueOfAllocation(const CallBase *call, const TargetLibraryInfo *library,
					     Type *type)
{
	return isCallocLikeFn(call, library) ? Constant::getNullValue(type) : nullptr;
}

inline Constant *ConstantFoldLoadFromConst(Constant *value, Type *type, const APInt &offset,
					   const DataLayout &)
{
	uint64_t size = type->getIntegerBitWidth() / 8;

	if (value->getType()->isVectorTy() && value->getType()->getScalarType() == type &&
	    !offset.urem(size))
		return value->getAggregateElement(offset.getZExtValue() / size);
	return value->isNullValue() ? Constant::getNullValue(type) : nullptr;
}

inline Constant *ConstantFoldLoadFromConstPtr(Constant *bytes, Type *type, const APInt &offset,
					      const DataLayout &layout)
{
	LLVMContext &context = type->getContext();
	Constant *start = ConstantExpr::getGetElementPtr(Type::getInt8Ty(context), bytes,
							 ConstantInt::get(context, offset));

	return llvm::ConstantFoldLoadFromConstPtr(
		ConstantExpr::getPointerCast(start, type->getPointerTo()), type, layout);
}
#endif

#if LLVM_VERSION_MAJOR < 15
inline Value *getFreedOperand(const CallBase *call, const TargetLibraryInfo *library)
{
	return isFreeCall(call, library) ? call->getArgOperand(0) : nullptr;
}

inline Value *simplifyInstructionWithOperands(Instruction *inst, ArrayRef<Value *> operands,
					      const SimplifyQuery &query)
{
	return SimplifyInstructionWithOperands(inst, operands, query);
}
#endif

inline SROAPass sroa_pass()
{
#if LLVM_VERSION_MAJOR >= 16
	return SROAPass(SROAOptions::ModifyCFG);
#else
	return SROAPass();
#endif
}

/* Gathers the uses that capture a pointer, and goes on after each. */
class CaptureCollector : public CaptureTracker
{
protected:
	SmallPtrSet<const Use *, 8> captures;

private:
#if LLVM_VERSION_MAJOR >= 21
	Action captured(const Use *use, UseCaptureInfo) override
	{
		captures.insert(use);
		return Continue;
	}
#else
	bool captured(const Use *use) override
	{
		captures.insert(use);
		return false;
	}
#endif
};

/* No spelling of StringRef's own serves every version. */
inline bool starts_with(StringRef text, StringRef prefix)
{
	return text.consume_front(prefix);
}

inline bool ends_with(StringRef text, StringRef suffix)
{
	return text.consume_back(suffix);
}
} // namespace marklock

#endif /* MARKLOCK_ELIDE_COMPAT_H */
