// SPDX-License-Identifier: MIT
/*
 * Keeping slow work out of holds. LLVM moves a computation that has no side effects down to the
 * block that uses its result. An inline enter has branches, which stop that, but a stand-in has
 * none. So each slow result gets a use before the enter: a pin, which goes with the stand-ins.
 */
#include "lock.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

namespace marklock
{
static bool may_sink(const Instruction &inst)
{
	return !inst.use_empty() && !inst.mayReadOrWriteMemory() && !inst.mayHaveSideEffects() &&
	       !inst.isTerminator() && !inst.isEHPad() && !isa<AllocaInst>(inst) &&
	       !inst.getType()->isTokenTy();
}

static void add_pin(Instruction *result, Instruction *where)
{
	Function *pin = declare_marker(*where->getModule(), PIN);

	pin->setOnlyAccessesInaccessibleMemory();
	pin->setWillReturn();
	IRBuilder<>(where).CreateCall(pin, result);
}

/* The last place before @enter that is in no more loops than @result. A pin hinders a loop. */
static Instruction *place_for(Instruction *result, Instruction *enter, DominatorTree &dominators,
			      const LoopInfo &loops)
{
	Instruction *where = enter;
	const Loop *loop;

	while ((loop = loops.getLoopFor(where->getParent())) && !loop->contains(result))
		where = dominators[loop->getHeader()]->getIDom()->getBlock()->getTerminator();
	return where;
}

bool pin_slow_work(Function &function, FunctionAnalysisManager &analyses)
{
	SmallVector<CallInst *> enters = operations(function);
	bool changed = false;

	erase_if(enters, [](CallInst *op) { return op_of(op) != Op::ENTER; });
	if (enters.empty())
		return false;

	const TargetTransformInfo &target = analyses.getResult<TargetIRAnalysis>(function);
	DominatorTree &dominators = analyses.getResult<DominatorTreeAnalysis>(function);
	const LoopInfo &loops = analyses.getResult<LoopAnalysis>(function);

	for (Instruction &inst : instructions(function)) {
		if (!may_sink(inst) || is_brief(inst, target))
			continue;
		for (CallInst *enter : enters) {
			auto holds_back = [&](User *user) {
				return is_pin(user) && dominators.dominates(user, enter);
			};

			if (dominators.dominates(&inst, enter) &&
			    none_of(inst.users(), holds_back)) {
				add_pin(&inst, place_for(&inst, enter, dominators, loops));
				changed = true;
			}
		}
	}
	return changed;
}
} // namespace marklock
