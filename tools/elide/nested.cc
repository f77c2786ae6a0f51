// SPDX-License-Identifier: MIT
/*
 * Eliding the inner levels of a hold. After an enter that returned 0, and until something that
 * could release the lock, a further enter and its exit only count.
 *
 *	err = enter(lock);		err = enter(lock);  inside = !err;
 *	enter(lock);		 ->	if (!inside) enter(lock);
 *	exit(lock);			if (!inside) exit(lock);
 *	exit(lock);			inside = false;  exit(lock);
 *
 * Where the program checks the first result, the conditions fold and the calls are gone.
 */
#include "lock.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/AliasAnalysis.h>
#include <llvm/Analysis/DomTreeUpdater.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace marklock
{
namespace
{
/* The code that follows one enter, as far as its exit. */
class Hold
{
public:
	Hold(CallInst *outer, Effects &effects, AAResults &aliases, DominatorTree &dominators)
		: outer(outer), effects(effects), aliases(aliases), dominators(dominators)
	{
	}
	void explore();
	void explain() const;
	void elide();

	SetVector<Instruction *> inner; /* the enters and exits that only count */
	Obstacle obstacle;		/* to removing any of them */

private:
	struct Point {
		Instruction *inst;
		unsigned int depth;
		Instruction *doubt; /* what may have released the lock on the way here */
	};

	bool is_own(Instruction *inst) const;
	bool may_release(Instruction *inst);
	bool pass(Point &point);

	CallInst *const outer;
	Effects &effects;
	AAResults &aliases;
	DominatorTree &dominators;
	SetVector<Instruction *> ends; /* where the lock stops being known to be held */
	MapVector<Instruction *, Instruction *> doubted;
};

bool Hold::is_own(Instruction *inst) const
{
	return (op_of(inst) == Op::ENTER || op_of(inst) == Op::EXIT) && !is_fallback(inst) &&
	       lock_of(inst) == lock_of(outer) && dominators.dominates(outer, inst);
}

/* Another enter is unknown code too, as it may run the program's repair function. */
bool Hold::may_release(Instruction *inst)
{
	if (op_of(inst) == Op::EXIT)
		return !aliases.isNoAlias(word_of(inst), word_of(outer));
	return effects.of(*inst) == Effect::UNKNOWN;
}

/* Takes the point across its instruction. False if the hold ends there. */
bool Hold::pass(Point &point)
{
	Instruction *inst = point.inst;

	if (is_own(inst)) {
		point.depth += op_of(inst) == Op::ENTER ? 1 : -1;
		if (point.doubt && point.depth)
			doubted.insert({ inst, point.doubt });
		else if (!point.doubt)
			(point.depth ? inner : ends).insert(inst);
		return point.depth;
	}
	if (point.doubt)
		return inst != outer;

	if (point.depth > 1 && (isa<ReturnInst>(inst) || effects.of(*inst) > Effect::SLOW)) {
		if (!obstacle)
			obstacle = { "the program could read the depth", inst };
	} else if (may_release(inst)) {
		ends.insert(inst);
		point.doubt = inst;
	}
	return inst != outer;
}

void Hold::explore()
{
	SmallVector<Point> work = { { outer->getNextNode(), 1, nullptr } };
	DenseMap<BasicBlock *, unsigned int> depths[2]; /* without a doubt, and with one */

	while (!work.empty()) {
		Point point = work.pop_back_val();
		BasicBlock *block = point.inst->getParent();

		while (point.inst && pass(point))
			point.inst = point.inst->getNextNode();
		if (point.inst)
			continue;

		for (BasicBlock *next : successors_if(
			     block, [&](Instruction *op) { return op == outer || is_own(op); })) {
			auto [known, is_new] = depths[!!point.doubt].try_emplace(next, point.depth);

			if (is_new)
				work.push_back({ &next->front(), point.depth, point.doubt });
			else if (known->second != point.depth && !point.doubt)
				obstacle = { "its enters and exits do not pair up on every path" };
		}
	}

	/* Such a call would often be a fallback, which has no fast path. */
	for (auto [op, doubt] : doubted)
		if (inner.count(op) && !obstacle)
			obstacle = { "a call may have released the lock", doubt };
}

void Hold::explain() const
{
	auto explain = [](Instruction *op, Obstacle reason) {
		if (op_of(op) == Op::ENTER && reason)
			remark_missed(op, "NestedNotElided", "nested enter not elided", reason);
	};

	for (Instruction *op : inner)
		explain(op, obstacle);
	for (auto [op, doubt] : doubted)
		if (!inner.count(op))
			explain(op, { "a call may have released the lock", doubt });
}

void Hold::elide()
{
	IRBuilder<> builder(outer->getNextNode());
	AllocaInst *inside = add_variable(*outer->getFunction(), builder.getFalse());
	DomTreeUpdater updater(dominators, DomTreeUpdater::UpdateStrategy::Eager);

	builder.CreateStore(builder.CreateIsNull(outer), inside);
	for (Instruction *end : ends) {
		builder.SetInsertPoint(end);
		builder.CreateStore(builder.getFalse(), inside);
	}

	for (Instruction *op : inner) {
		BasicBlock *before = op->getParent();

		if (op_of(op) == Op::ENTER)
			remark_done(op, "NestedElided",
				    "nested enter elided: the lock is already held");

		builder.SetInsertPoint(op);
		Value *outside = builder.CreateNot(builder.CreateLoad(builder.getInt1Ty(), inside));
		Instruction *fallback = SplitBlockAndInsertIfThen(outside, op, false, nullptr,
								  &updater);
		PHINode *result = IRBuilder<>(op).CreatePHI(op->getType(), 2);

		op->replaceAllUsesWith(result);
		op->moveBefore(*fallback->getParent(), fallback->getIterator());
		add_attribute(cast<CallInst>(op), Attribute::get(op->getContext(), FALLBACK));
		add_attribute(cast<CallInst>(op),
			      Attribute::get(op->getContext(), Attribute::Cold));
		result->addIncoming(Constant::getNullValue(op->getType()), before);
		result->addIncoming(op, op->getParent());
	}
}

void for_each_hold(Function &function, FunctionAnalysisManager &analyses,
		   function_ref<void(Hold &)> visit)
{
	Effects effects(function, analyses);
	Observers observers(function);

	for (CallInst *op : operations(function)) {
		if (op_of(op) != Op::ENTER || is_fallback(op))
			continue;

		Hold hold(op, effects, analyses.getResult<AAManager>(function),
			  analyses.getResult<DominatorTreeAnalysis>(function));
		hold.explore();
		if (const Instruction *observer = observers.find(op))
			hold.obstacle = { OBSERVED, observer };
		visit(hold);
	}
}
} // namespace

bool elide_nested(Function &function, FunctionAnalysisManager &analyses)
{
	bool changed = false;

	for_each_hold(function, analyses, [&](Hold &hold) {
		if (hold.obstacle || hold.inner.empty())
			return;
		hold.elide();
		changed = true;
	});
	return changed;
}

void explain_nested(Function &function, FunctionAnalysisManager &analyses)
{
	for_each_hold(function, analyses, [](Hold &hold) { hold.explain(); });
}
} // namespace marklock
