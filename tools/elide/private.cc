// SPDX-License-Identifier: MIT
/*
 * Eliding a lock that no other thread can reach. Every operation on it returns 0, provided that
 * the word is fresh at each enter and held at each exit and notify. A callee that locks it is
 * copied, since its other callers may need the lock.
 */
#include "object.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Transforms/Utils/Cloning.h>

namespace marklock
{
namespace
{
/* How many calls may lie between an object's function and an enter. */
constexpr unsigned int CALL_DEPTH = 8;

/* The state of the lock at a point: a depth, or one of these. */
enum : int {
	UNREACHED = -3,
	MIXED = -2,
	UNSET = -1
};

int join(int one, int other)
{
	if (one == other || std::min(one, other) == UNREACHED)
		return std::max(one, other);
	return std::min(one, other) == UNSET && std::max(one, other) == 0 ? UNSET : MIXED;
}

bool may_be_held(int state)
{
	return state > 0 || state == MIXED;
}

/* Follows the state through a function, along the paths that remain if no operation fails. */
class Balance
{
public:
	struct Outcome {
		int returned = UNREACHED;
		int thrown = UNREACHED;
	};

	Outcome follow(const Uses &uses, int entry);

	Obstacle obstacle;

private:
	int operate(Instruction *op, int state);
	Outcome step(const Uses &uses, Instruction *inst, int state);

	std::map<std::pair<const Uses *, int>, Outcome> outcomes;
};

int Balance::operate(Instruction *op, int state)
{
	if (state == MIXED)
		obstacle = { "its enters and exits do not pair up on every path", op };
	else if (op_of(op) != Op::ENTER && state <= 0)
		obstacle = { "a call that needs the lock held may return EPERM", op };
	else if (state == UNSET)
		obstacle = { "its word is not known to start as zero", op };
	return state + (op_of(op) == Op::ENTER) - (op_of(op) == Op::EXIT);
}

Balance::Outcome Balance::step(const Uses &uses, Instruction *inst, int state)
{
	auto found = uses.events.find(inst);

	if (found == uses.events.end())
		return { state, inst->mayThrow() || isa<InvokeInst>(inst) ? state : UNREACHED };
	if (found->second.kind == Event::CALL)
		return follow(*found->second.callee, state);
	if (found->second.kind == Event::OPERATION)
		return { operate(inst, state) };
	if (may_be_held(state))
		obstacle = { "its word may be replaced while it is held", inst };
	return { found->second.kind == Event::ZERO ? 0 : UNSET, state };
}

Balance::Outcome Balance::follow(const Uses &uses, int entry)
{
	SetVector<BasicBlock *> work;
	DenseMap<BasicBlock *, int> states;
	Outcome outcome;

	auto is_elided = [&](Instruction *op) { return uses.events.count(op); };
	auto reach = [&](BasicBlock *block, int state) {
		int &known = states.try_emplace(block, UNREACHED).first->second;

		if (join(known, state) != known)
			work.insert(block);
		known = join(known, state);
	};

	if (auto known = outcomes.find({ &uses, entry }); known != outcomes.end())
		return known->second;

	reach(&uses.function->getEntryBlock(), entry);
	while (!work.empty() && !obstacle) {
		BasicBlock *block = work.pop_back_val();
		int state = states[block];

		for (Instruction &inst : *block) {
			Outcome after = step(uses, &inst, state);

			if (auto *invoke = dyn_cast<InvokeInst>(&inst))
				reach(invoke->getUnwindDest(), after.thrown);
			else
				outcome.thrown = join(outcome.thrown, after.thrown);
			state = after.returned;
			if (state == UNREACHED || obstacle)
				break;
		}

		if (isa<ReturnInst>(block->getTerminator()))
			outcome.returned = join(outcome.returned, state);
		else if (auto *invoke = dyn_cast<InvokeInst>(block->getTerminator()))
			reach(invoke->getNormalDest(), state);
		else
			for (BasicBlock *next : successors_if(block, is_elided))
				reach(next, state);
	}
	return outcomes[{ &uses, entry }] = outcome;
}

const TargetLibraryInfo &library_at(Instruction *inst, FunctionAnalysisManager &analyses)
{
	return analyses.getResult<TargetLibraryAnalysis>(*inst->getFunction());
}

bool is_allocation(Value *value, FunctionAnalysisManager &analyses)
{
	return isa<AllocaInst>(value) ||
	       (isa<CallBase>(value) &&
		isAllocLikeFn(value, &library_at(cast<CallBase>(value), analyses)));
}

/* Locks in allocations, by base and offset, each with a call in that function that enters it. */
using Candidates = MapVector<std::pair<Value *, int64_t>, Instruction *>;

Candidates find_candidates(ArrayRef<Function *> functions, Stage stage,
			   FunctionAnalysisManager &analyses)
{
	SmallVector<std::tuple<Address, Instruction *, unsigned int>> work;
	DenseSet<std::pair<Value *, int64_t>> seen;
	Candidates candidates;

	for (Function *function : functions)
		for (CallInst *op : operations(*function))
			if (op_of(op) == Op::ENTER)
				work.emplace_back(lock_of(op), op, 0);

	for (size_t i = 0; i < work.size(); i++) {
		auto [lock, site, depth] = work[i];
		auto *arg = dyn_cast<Argument>(lock.base);

		if (!seen.insert({ lock.base, lock.offset }).second)
			continue;
		if (is_allocation(lock.base, analyses))
			candidates[{ lock.base, lock.offset }] = site;
		if (!arg || stage == Stage::INLINED || depth == CALL_DEPTH)
			continue;
		for (User *user : arg->getParent()->users()) {
			auto *call = dyn_cast<CallBase>(user);

			if (!call || call->getCalledFunction() != arg->getParent())
				continue;
			Address outer = address_of(call->getArgOperand(arg->getArgNo()),
						   call->getModule()->getDataLayout());
			outer.offset += lock.offset;
			work.emplace_back(outer, call, depth + 1);
		}
	}
	return candidates;
}

/* Whether one lock can go, and what goes with it. */
class Verdict
{
public:
	Verdict(std::pair<Value *, int64_t> lock, Stage stage, FunctionAnalysisManager &analyses)
		: allocation(cast<Instruction>(lock.first)),
		  library(library_at(allocation, analyses)), object(stage, library)
	{
		obstacle = judge(lock.second);
	}

	Obstacle obstacle;
	Uses uses;

private:
	Obstacle judge(int64_t offset);

	Instruction *allocation;
	const TargetLibraryInfo &library;
	Object object;
};

Obstacle Verdict::judge(int64_t offset)
{
	auto *local = dyn_cast<AllocaInst>(allocation);
	Balance balance;

	if (offset % WORD_SIZE || (local && local->getAlign() < WORD_SIZE))
		return { "it may be misaligned" };

	const Uses *found = object.scan({ { allocation, offset }, false },
					allocation->getFunction());
	if (!found)
		return object.obstacle;
	uses = *found;

	Constant *initial =
		local ? nullptr :
			getInitialValueOfAllocation(cast<CallBase>(allocation), &library,
						    Type::getInt8Ty(allocation->getContext()));
	uses.events[allocation] = { initial && initial->isNullValue() ? Event::ZERO :
									Event::UNSET };

	if (may_be_held(balance.follow(uses, UNSET).returned) && !balance.obstacle)
		return { "it may still be held when its function returns" };
	return balance.obstacle;
}

class Eraser
{
public:
	/* Removes the operations from their function, or from the copy that @copy maps it to. */
	void erase(const Uses &uses, ValueToValueMapTy *copy);

	SetVector<Function *> changed;

private:
	Function *unlocked(const Uses &uses);

	std::map<Place, Function *> copies;
};

Function *Eraser::unlocked(const Uses &uses)
{
	Function *&function = copies[uses.place];
	ValueToValueMapTy copy;

	if (!function) {
		function = CloneFunction(uses.function, copy);
		function->setName(uses.function->getName() + ".unlocked");
		function->setLinkage(GlobalValue::InternalLinkage);
		function->setComdat(nullptr);
		erase(uses, &copy);
	}
	return function;
}

void Eraser::erase(const Uses &uses, ValueToValueMapTy *copy)
{
	for (auto [original, event] : uses.events) {
		auto *inst = copy ? cast<Instruction>((*copy)[original]) : original;

		changed.insert(inst->getFunction());
		if (event.kind == Event::OPERATION) {
			inst->replaceAllUsesWith(Constant::getNullValue(inst->getType()));
			inst->eraseFromParent();
		} else if (event.callee && event.callee->locks) {
			cast<CallBase>(inst)->setCalledFunction(unlocked(*event.callee));
		}
	}
}

/* A copy would share its labels' addresses with the original. */
bool can_copy_callees(const Uses &uses, Stage stage, SmallPtrSetImpl<const Uses *> &seen)
{
	return all_of(uses.events, [&](const auto &entry) {
		const Uses *callee = entry.second.callee;

		return !callee || !callee->locks || !seen.insert(callee).second ||
		       (stage != Stage::INLINED &&
			none_of(*callee->function, std::mem_fn(&BasicBlock::hasAddressTaken)) &&
			can_copy_callees(*callee, stage, seen));
	});
}

void announce(const Uses &uses)
{
	for (auto [inst, event] : uses.events)
		if (op_of(inst) == Op::ENTER || (event.callee && event.callee->enters))
			remark_done(inst, "Elided",
				    "lock elided: the object never leaves its thread");
}
} // namespace

SmallVector<Function *> elide_private(ArrayRef<Function *> functions, Stage stage,
				      FunctionAnalysisManager &analyses)
{
	Eraser eraser;

	for (const auto &candidate : find_candidates(functions, stage, analyses)) {
		Verdict verdict(candidate.first, stage, analyses);
		SmallPtrSet<const Uses *, 8> seen;

		if (verdict.obstacle || !can_copy_callees(verdict.uses, stage, seen))
			continue;
		announce(verdict.uses);
		eraser.erase(verdict.uses, nullptr);
	}
	return { eraser.changed.begin(), eraser.changed.end() };
}

void explain_private(ArrayRef<Function *> functions, FunctionAnalysisManager &analyses)
{
	auto explain = [](Instruction *site, Obstacle obstacle) {
		remark_missed(site, "NotElided", "lock not elided", obstacle);
	};

	for (auto [lock, site] : find_candidates(functions, Stage::FINAL, analyses))
		if (Obstacle obstacle = Verdict(lock, Stage::FINAL, analyses).obstacle)
			explain(site, obstacle);
	for (Function *function : functions)
		for (CallInst *op : operations(*function))
			if (op_of(op) == Op::ENTER && !is_allocation(lock_of(op).base, analyses))
				explain(op,
					{ "it is not at a fixed place in an object that this function makes" });
}
} // namespace marklock
