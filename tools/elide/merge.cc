// SPDX-License-Identifier: MIT
/*
 * Coarsening: when an exit and the enter after it may both be left out.
 *
 * Both return 0 if the thread holds the lock, the data is consistent, and no other thread comes
 * between them. That is so if the last enter returned 0 and nothing has disturbed the hold since.
 * After a disturbance, marklock_may_keep() finds out. Either way it is decided at run time, and
 * folds where the program checks its enters.
 *
 * A loop that does real work always asks. Under contention the answer is no, so threads still do
 * what lies between their holds in parallel.
 */
#include "gap.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace marklock
{
namespace
{
/* An exit in a loop really runs once in this many times. */
constexpr unsigned int TURN = 64;
/* Instructions. A larger loop does real work, as does one that makes a call. */
constexpr unsigned int TINY_LOOP = 48;

/* What comes last before an exit, along each path to it. */
struct History {
	SmallVector<Instruction *> enters;
	SmallVector<Instruction *> disturbances;
	bool repeats = false;
	bool always_asks = false;
	Obstacle obstacle;
};

class Merger
{
public:
	Merger(Function &function, Function *may_keep, FunctionAnalysisManager &analyses)
		: function(function), may_keep(may_keep), ops(operations(function)),
		  effects(function, analyses), observers(function),
		  aliases(analyses.getResult<AAManager>(function)),
		  dominators(analyses.getResult<DominatorTreeAnalysis>(function)),
		  loops(analyses.getResult<LoopAnalysis>(function))
	{
	}
	bool run();

private:
	void begin_block(Instruction *inst);
	void split_blocks();
	bool any_enter(CallInst *exit, function_ref<bool(CallInst *)> test);
	bool disturbs(Instruction &inst, CallInst *exit, bool repeats);
	bool look_back(BasicBlock *block, CallInst *exit, History &history);
	History history_of(CallInst *exit);
	Value *ask_to_keep(CallInst *exit, Instruction *where);
	Value *hold_is_sound(CallInst *exit, const History &history);
	AllocaInst *limit_turn(CallInst *exit, Value *&keep);

	Function &function;
	Function *const may_keep;
	const SmallVector<CallInst *> ops;
	Effects effects;
	const Observers observers;
	AAResults &aliases;
	DominatorTree &dominators;
	LoopInfo &loops;
};

bool is_candidate(CallInst *op)
{
	return op_of(op) == Op::EXIT && !is_fallback(op);
}

/* The mathematical and the memory intrinsics become calls too. */
bool is_real_call(const Instruction &inst)
{
	return isa<CallBase>(inst) && op_of(&inst) == Op::NONE && !is_pin(&inst) &&
	       (!isa<IntrinsicInst>(inst) || isa<MemIntrinsic>(inst) ||
		inst.getType()->isFPOrFPVectorTy());
}

bool is_tiny(const Loop *loop)
{
	size_t size = 0;

	return loop && none_of(loop->blocks(), [&](const BasicBlock *block) {
		       size += block->sizeWithoutDebug() - 1;
		       return size > TINY_LOOP || any_of(*block, is_real_call);
	       });
}

/* The last place before an exit, where the choice is made. */
Instruction *before(CallInst *exit)
{
	return exit->getParent()->getSinglePredecessor()->getTerminator();
}

void Merger::begin_block(Instruction *inst)
{
	SplitBlock(inst->getParent(), inst, &dominators, &loops);
}

/* A bridge begins, ends and is left only between blocks. */
void Merger::split_blocks()
{
	SetVector<Instruction *> suspects;

	for (CallInst *op : ops) {
		begin_block(op);
		begin_block(op->getNextNode());
	}
	for (CallInst *exit : make_filter_range(ops, is_candidate))
		suspects.set_union(Gap(exit, effects, aliases, loops).suspects);
	for (Instruction *suspect : suspects)
		begin_block(suspect);
}

bool Merger::any_enter(CallInst *exit, function_ref<bool(CallInst *)> test)
{
	return any_of(ops, [&](CallInst *op) {
		return op_of(op) == Op::ENTER && !is_fallback(op) && alike(op, exit) && test(op);
	});
}

/* In a loop, so does whatever takes long: contenders must not wait for a whole turn of it. */
bool Merger::disturbs(Instruction &inst, CallInst *exit, bool repeats)
{
	Effect effect = effects.of(inst);
	const Loop *loop = loops.getLoopFor(inst.getParent());

	if (effect == Effect::UNKNOWN)
		return true;
	if (!repeats)
		return false;
	if (inst.isTerminator())
		return loop && !loop->contains(exit);
	return effect != Effect::QUIET && isa<CallBase>(inst) &&
	       !cast<CallBase>(inst).isInlineAsm();
}

/* Whether the search goes on into the block's predecessors. */
bool Merger::look_back(BasicBlock *block, CallInst *exit, History &history)
{
	for (Instruction &inst : reverse(*block)) {
		if (op_of(&inst) == Op::ENTER && !is_fallback(&inst)) {
			if (alike(&inst, exit))
				history.enters.push_back(&inst);
			else
				history.obstacle = { "that could change the order of two locks",
						     &inst };
			return false;
		}
		if (disturbs(inst, exit, history.repeats)) {
			history.disturbances.push_back(&inst);
			return false;
		}
	}
	return true;
}

History Merger::history_of(CallInst *exit)
{
	BasicBlock *block = exit->getParent();
	SetVector<BasicBlock *> blocks(pred_begin(block), pred_end(block));
	History history;

	if (const Instruction *observer = observers.find(exit))
		history.obstacle = { OBSERVED, observer };
	else if (!any_enter(exit,
			    [&](CallInst *enter) { return dominators.dominates(enter, exit); }))
		history.obstacle = { "the lock may not be held, so the exit may return EPERM" };
	if (history.obstacle)
		return history;

	history.repeats = isPotentiallyReachable(block->getSingleSuccessor(), block, nullptr,
						 &dominators, &loops);
	history.always_asks = may_keep && history.repeats && !is_tiny(loops.getLoopFor(block));
	for (size_t i = 0; i < blocks.size(); i++)
		if (look_back(blocks[i], exit, history))
			blocks.insert(pred_begin(blocks[i]), pred_end(blocks[i]));

	if (history.enters.empty() && !may_keep && !history.obstacle)
		history.obstacle = { "the hold may take long, or change what the calls return",
				     history.disturbances.front() };
	return history;
}

Value *Merger::ask_to_keep(CallInst *exit, Instruction *where)
{
	IRBuilder<> builder(where);

	builder.SetCurrentDebugLocation(exit->getDebugLoc());
	return builder.CreateCall(may_keep, exit->getArgOperand(0));
}

Value *Merger::hold_is_sound(CallInst *exit, const History &history)
{
	IRBuilder<> builder(exit);
	Value *lock = exit->getArgOperand(0);
	Constant *unknown = builder.getInt32(-1);
	AllocaInst *result = add_variable(function, unknown);
	AllocaInst *entered = add_variable(function, UndefValue::get(lock->getType()));

	/* In the next block, where a bridge that leaves this enter out arrives too. */
	for (Instruction *enter : history.enters) {
		builder.SetInsertPoint(&enter->getParent()->getSingleSuccessor()->front());
		builder.CreateStore(enter, result);
		builder.CreateStore(enter->getOperand(0), entered);
	}
	for (Instruction *disturbance : history.disturbances) {
		builder.SetInsertPoint(disturbance);
		builder.CreateStore(unknown, result);
	}

	builder.SetInsertPoint(before(exit));
	builder.SetCurrentDebugLocation(exit->getDebugLoc());
	Value *succeeded = builder.CreateIsNull(builder.CreateLoad(unknown->getType(), result));
	Value *same = builder.CreateICmpEQ(builder.CreateLoad(lock->getType(), entered), lock);
	Value *sound = builder.CreateLogicalAnd(succeeded, same);

	if (!may_keep || history.disturbances.empty())
		return sound;

	BasicBlock *known = builder.GetInsertBlock();
	Instruction *ask = SplitBlockAndInsertIfThen(builder.CreateNot(sound), before(exit), false);
	PHINode *either = IRBuilder<>(before(exit)).CreatePHI(sound->getType(), 2);

	either->addIncoming(builder.getTrue(), known);
	either->addIncoming(ask_to_keep(exit, ask), ask->getParent());
	return either;
}

/* Makes @keep false once the turn is used up, and returns what counts it down. */
AllocaInst *Merger::limit_turn(CallInst *exit, Value *&keep)
{
	IRBuilder<> builder(before(exit));
	AllocaInst *turn = add_variable(function, builder.getInt32(TURN));
	Value *left = builder.CreateSub(builder.CreateLoad(builder.getInt32Ty(), turn),
					builder.getInt32(1));

	builder.CreateStore(left, turn);
	keep = builder.CreateLogicalAnd(builder.CreateIsNotNull(left), keep);
	return turn;
}

void announce(const Gap &gap, const History &history)
{
	if (history.repeats)
		remark_done(gap.enters.front(), "MergedInLoop",
			    "holds merged in a loop: the lock is kept for at most " + Twine(TURN) +
				    " iterations" +
				    (history.always_asks ? ", while nobody contends" : ""));
	else
		remark_done(gap.enters.front(), "Merged",
			    "holds merged: this enter continues the hold before it");
}

bool Merger::run()
{
	SmallVector<std::pair<Gap, History>, 0> plans;
	SmallVector<Value *> conditions;

	split_blocks();
	for (CallInst *exit : make_filter_range(ops, is_candidate)) {
		Gap gap(exit, effects, aliases, loops);
		Obstacle obstacle = gap.obstacle;

		if (!gap.enters.empty()) {
			History history = history_of(exit);

			obstacle = history.obstacle;
			if (!obstacle)
				plans.emplace_back(std::move(gap), std::move(history));
		}
		if (obstacle && explaining(function) && any_enter(exit, [&](CallInst *enter) {
			    return isPotentiallyReachable(exit, enter, nullptr, &dominators,
							  &loops);
		    }))
			remark_missed(exit, "NotMerged", "exit not merged with the next enter",
				      obstacle);
	}

	/* The first change makes the analyses stale, and the first bridge the histories. */
	for (auto &[gap, history] : plans) {
		announce(gap, history);
		conditions.push_back(history.always_asks ? ask_to_keep(gap.exit, before(gap.exit)) :
							   hold_is_sound(gap.exit, history));
	}
	for (auto [plan, keep] : zip(plans, conditions)) {
		auto &[gap, history] = plan;
		AllocaInst *turn = history.repeats ? limit_turn(gap.exit, keep) : nullptr;

		gap.bridge(keep);
		if (turn)
			IRBuilder<>(gap.exit).CreateStore(
				ConstantInt::get(turn->getAllocatedType(), TURN), turn);
	}
	return !plans.empty();
}
} // namespace

bool merge_holds(Function &function, Function *may_keep, FunctionAnalysisManager &analyses)
{
	return Merger(function, may_keep, analyses).run();
}
} // namespace marklock
