// SPDX-License-Identifier: MIT
/*
 * Which instructions become a few of the machine's, and no call. Much that looks like arithmetic is
 * done by a library, so this lists what is known to be brief, and everything else is not.
 */
#include "lock.h"

#include <llvm/IR/IntrinsicInst.h>

namespace marklock
{
namespace
{
/* Bytes, in one value. */
constexpr uint64_t LARGEST_VALUE = 64;
/* Pointers' worth, in a memcpy() or memset() that becomes loads and stores. */
constexpr uint64_t LARGEST_COPY = 4;

class Machine
{
public:
	Machine(const Module &module, const TargetTransformInfo &target)
		: layout(module.getDataLayout()), triple(module.getTargetTriple()), target(target)
	{
	}
	bool is_small(Type *type) const;
	bool does_inline(const Instruction &inst) const;

private:
	bool is_native(Type *type) const;
	bool works_natively(const Instruction &inst) const;
	bool does_inline(const IntrinsicInst &call) const;

	const DataLayout &layout;
	const Triple triple;
	const TargetTransformInfo &target;
};

bool Machine::is_small(Type *type) const
{
	return !type->isSized() || (!isa<ScalableVectorType>(type) &&
				    uint64_t(layout.getTypeStoreSize(type)) <= LARGEST_VALUE);
}

/* Whether the processor computes with the type, or with each of its elements. */
bool Machine::is_native(Type *type) const
{
	type = type->getScalarType();
	if (type->isIntegerTy())
		return layout.fitsInLegalInteger(type->getIntegerBitWidth());
	return (type->isFloatTy() || type->isDoubleTy()) && target.isTypeLegal(type);
}

bool Machine::works_natively(const Instruction &inst) const
{
	return is_native(inst.getType()) && is_native(inst.getOperand(0)->getType());
}

bool Machine::does_inline(const IntrinsicInst &call) const
{
	if (const auto *memory = dyn_cast<MemIntrinsic>(&call)) {
		const auto *length = dyn_cast<ConstantInt>(memory->getLength());

		return length && length->getValue().ule(LARGEST_COPY * layout.getPointerSize());
	}
	if (isa<BinaryOpIntrinsic>(call))
		return is_native(call.getArgOperand(0)->getType());

	switch (call.getIntrinsicID()) {
	case Intrinsic::abs:
	case Intrinsic::bswap:
	case Intrinsic::expect:
	case Intrinsic::fabs:
	case Intrinsic::fmuladd:
	case Intrinsic::fshl:
	case Intrinsic::fshr:
	case Intrinsic::smax:
	case Intrinsic::smin:
	case Intrinsic::umax:
	case Intrinsic::umin:
		return works_natively(call);
	case Intrinsic::ctlz:
	case Intrinsic::ctpop:
	case Intrinsic::cttz:
		return works_natively(call) && (triple.isX86() || triple.isAArch64());
	default:
		return call.isAssumeLikeIntrinsic();
	}
}

bool Machine::does_inline(const Instruction &inst) const
{
	switch (inst.getOpcode()) {
	case Instruction::Call:
		return isa<IntrinsicInst>(inst) && does_inline(cast<IntrinsicInst>(inst));
	case Instruction::SDiv:
	case Instruction::SRem:
	case Instruction::UDiv:
	case Instruction::URem:
		return works_natively(inst) && (triple.isX86() || triple.isAArch64());
	case Instruction::AShr:
	case Instruction::LShr:
	case Instruction::Shl:
		return works_natively(inst) || isa<Constant>(inst.getOperand(1));
	case Instruction::FAdd:
	case Instruction::FCmp:
	case Instruction::FDiv:
	case Instruction::FMul:
	case Instruction::FNeg:
	case Instruction::FPExt:
	case Instruction::FPToSI:
	case Instruction::FPToUI:
	case Instruction::FPTrunc:
	case Instruction::FSub:
	case Instruction::Mul:
	case Instruction::SIToFP:
	case Instruction::UIToFP:
		return works_natively(inst);
	case Instruction::Add:
	case Instruction::Sub:
		return true;
	default:
		return inst.isBitwiseLogicOp() ||
		       isa<BranchInst, CastInst, ExtractElementInst, ExtractValueInst, FreezeInst,
			   GetElementPtrInst, ICmpInst, InsertElementInst, InsertValueInst,
			   LoadInst, PHINode, SelectInst, ShuffleVectorInst, StoreInst, SwitchInst>(
			       inst);
	}
}

/* The dynamic linker may have to find or allocate a thread-local variable. */
bool is_thread_local(const Value *value)
{
	return isa<Constant>(value) && cast<Constant>(value)->isThreadDependent();
}
} // namespace

bool is_brief(const Instruction &inst, const TargetTransformInfo &target)
{
	const Machine machine(*inst.getModule(), target);

	return is_pin(&inst) ||
	       (machine.does_inline(inst) && machine.is_small(inst.getType()) &&
		all_of(inst.operand_values(), [&](const Value *operand) {
			return machine.is_small(operand->getType()) && !is_thread_local(operand);
		}));
}
} // namespace marklock
