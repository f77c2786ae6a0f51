/* SPDX-License-Identifier: MIT */
/* What the parts of the plugin share: how a lock operation looks, and what other code can do. */
#ifndef MARKLOCK_ELIDE_LOCK_H
#define MARKLOCK_ELIDE_LOCK_H

#include "compat.h"

#include <llvm/Analysis/MemoryLocation.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassManager.h>

namespace marklock
{
constexpr int64_t WORD_SIZE = 8;

/* While the optimiser runs, a call of marklock_NAME is a call of the declaration marklock.NAME. */
constexpr StringLiteral STAND_IN = "marklock.";
/* Calls of these two do nothing, and go when the stand-ins do. A pin is explained in pin.cc. */
constexpr StringLiteral PIN = "marklock.pin";
/* It is given the pointers of a marklock call that the pass does not know, and that is inlined. */
constexpr StringLiteral UNKNOWN_CALL = "marklock.unknown";
/* On a call that runs only after an error. It gets no inline path, and no further attention. */
constexpr StringLiteral FALLBACK = "marklock-fallback";

enum class Op {
	NONE,
	ENTER,
	EXIT,
	NOTIFY
};

Op op_of(const Value *value);
bool is_fallback(const Instruction *inst);
bool is_pin(const Value *value);
Function *declare_marker(Module &module, StringRef name);
StringRef callee_name(const Value *value);
/* The enters and exits, each after those that dominate it. */
SmallVector<CallInst *> operations(Function &function);
/* Whether control moves only as the function's graph says, and the function may be optimised. */
bool is_tractable(const Function &function);

/* A pointer, as a constant distance from another. */
struct Address {
	Value *base;
	int64_t offset;

	bool operator==(const Address &other) const
	{
		return base == other.base && offset == other.offset;
	}
};

Address address_of(Value *pointer, const DataLayout &layout);
Address lock_of(const Instruction *op);
MemoryLocation word_of(const Instruction *op);
/* Whether the same expression names both locks. Its loads may still give different values. */
bool alike(const Instruction *op, const Instruction *other);
/* The blocks that give that expression new inputs. */
SmallPtrSet<const BasicBlock *, 4> input_blocks(const Instruction *op);

/* The calls in a function that wait on a lock, hash it, look at it, or do something unknown. */
class Observers
{
public:
	explicit Observers(Function &function);
	const Instruction *find(const Instruction *op) const;

private:
	SmallVector<const CallBase *> calls;
};

/* The successors that control can reach if every call that @succeeds accepts returns 0. */
SmallVector<BasicBlock *> successors_if(BasicBlock *block,
					function_ref<bool(Instruction *)> succeeds);

/* Whether it becomes a few machine instructions, and no call. */
bool is_brief(const Instruction &inst, const TargetTransformInfo &target);

/* The worst that an instruction can do. Each includes those before it. */
enum class Effect {
	QUIET,	 /* brief computation and plain memory accesses */
	SLOW,	 /* takes any time, but tells no other thread to look at a lock */
	SHARED,	 /* may synchronize, but leaves this thread's holds as they are */
	UNKNOWN, /* may use any lock, fork or throw */
};

class Effects
{
public:
	Effects(Function &function, FunctionAnalysisManager &analyses)
		: library(analyses.getResult<TargetLibraryAnalysis>(function)),
		  target(analyses.getResult<TargetIRAnalysis>(function))
	{
	}
	Effect of(const Instruction &inst);

private:
	Effect of_call(const CallBase &call);
	Effect of_body(const Function &function);

	const TargetLibraryInfo &library;
	const TargetTransformInfo &target;
	DenseMap<const Function *, Effect> bodies;
};

/* Why a lock stays: a clause, and the instruction that it speaks of, if any. */
struct Obstacle {
	const char *why = nullptr;
	const Instruction *where = nullptr;

	explicit operator bool() const
	{
		return why;
	}
};

constexpr const char *OBSERVED =
	"the lock is waited on, hashed, inspected or otherwise passed to the library";

bool explaining(const Function &function);
void remark_done(const Instruction *at, StringRef name, const Twine &text);
void remark_missed(const Instruction *at, StringRef name, StringRef text, Obstacle obstacle);

/* A variable for the pass's own use, which the next SROA turns into values. */
AllocaInst *add_variable(Function &function, Constant *initial);

/* When the search for locks that never escape runs. */
enum class Stage {
	SOURCE,	 /* on the module, while its address arithmetic is still the source's */
	INLINED, /* on one function, which must leave the others alone */
	FINAL,	 /* on the module, for the last time */
};

/* Each returns the functions that it changed or made, or whether it changed its own. */
SmallVector<Function *> elide_private(ArrayRef<Function *> functions, Stage stage,
				      FunctionAnalysisManager &analyses);
void explain_private(ArrayRef<Function *> functions, FunctionAnalysisManager &analyses);
bool pin_slow_work(Function &function, FunctionAnalysisManager &analyses);
bool elide_nested(Function &function, FunctionAnalysisManager &analyses);
void explain_nested(Function &function, FunctionAnalysisManager &analyses);
/* @may_keep is marklock_may_keep(), or null in a program that inlines nothing. */
bool merge_holds(Function &function, Function *may_keep, FunctionAnalysisManager &analyses);
} // namespace marklock

#endif /* MARKLOCK_ELIDE_LOCK_H */
