// SPDX-License-Identifier: MIT
/*
 * Finding a gap, and bridging it. The bridge is a copy of the gap that runs with the lock held:
 *
 *	       keep? ---------.
 *	         |            |
 *	       exit           |
 *	         |            |
 *	 <----- gap       copy of gap ---> exit, then on in the original
 *	         |            |
 *	       enter          |
 *	         |<-----------'
 *
 * In a loop the bridge closes an inner loop that has no call in it, which LLVM then optimises like
 * any other. What alias analysis leaves open is tested on the bridge: whether the enter is of the
 * same lock, and whether an access hits its word.
 */
#include "gap.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

namespace marklock
{
/* Instructions. It bounds both the copy and the time that a bridge adds to a hold. */
static constexpr unsigned int GAP_SIZE = 256;

class Gap::Search
{
public:
	Search(Gap &gap, Effects &effects, AAResults &aliases, const LoopInfo &loops)
		: gap(gap), effects(effects), aliases(aliases), loops(loops),
		  word(word_of(gap.exit)), inputs(input_blocks(gap.exit))
	{
	}
	bool leads_to_enter(BasicBlock *block);

private:
	bool is_enter(const Instruction &inst) const;
	Obstacle check_memory(Instruction &inst, SmallVectorImpl<Instruction *> &suspects);
	Obstacle check(BasicBlock *block, SmallVectorImpl<Instruction *> &suspects);

	Gap &gap;
	Effects &effects;
	AAResults &aliases;
	const LoopInfo &loops;
	const MemoryLocation word;
	const SmallPtrSet<const BasicBlock *, 4> inputs;
	SmallPtrSet<BasicBlock *, 16> seen;
	unsigned int size = 0;
};

bool Gap::Search::is_enter(const Instruction &inst) const
{
	return op_of(&inst) == Op::ENTER && !is_fallback(&inst) && alike(&inst, gap.exit);
}

Obstacle Gap::Search::check_memory(Instruction &inst, SmallVectorImpl<Instruction *> &suspects)
{
	if (!isModOrRefSet(aliases.getModRefInfo(&inst, word)))
		return {};
	if (!isa<LoadInst, StoreInst>(inst) ||
	    aliases.alias(MemoryLocation::get(&inst), word) != AliasResult::MayAlias)
		return { "the code between them may read or write the lock's word", &inst };
	suspects.push_back(&inst);
	return {};
}

Obstacle Gap::Search::check(BasicBlock *block, SmallVectorImpl<Instruction *> &suspects)
{
	const Loop *loop = loops.getLoopFor(block);

	if (inputs.count(block))
		return { "the next enter may be of another lock" };
	if (loop && !loop->contains(gap.exit) &&
	    none_of(loop->blocks(), [&](BasicBlock *inner) { return is_enter(inner->front()); }))
		return { "a loop lies between them", block->getTerminator() };

	for (Instruction &inst : block->instructionsWithoutDebug()) {
		if (op_of(&inst) != Op::NONE && !alike(&inst, gap.exit))
			return { "that could change the order of two locks", &inst };
		if (Effect effect = effects.of(inst); effect != Effect::QUIET)
			return { effect == Effect::SLOW ?
					 "the code between them may take long or make a call" :
					 "the code between them may block or synchronize",
				 &inst };
		if (++size > GAP_SIZE)
			return { "too much code lies between them" };
		if (Obstacle obstacle = check_memory(inst, suspects))
			return obstacle;
	}
	return {};
}

/* A block joins the gap after its successors, so an edge that would close a cycle stays out. */
bool Gap::Search::leads_to_enter(BasicBlock *block)
{
	SmallVector<Instruction *> suspects;
	bool leads = false;

	if (!seen.insert(block).second)
		return gap.blocks.count(block);
	if (is_enter(block->front())) {
		gap.enters.push_back(&block->front());
		return gap.blocks.insert(block);
	}
	if (block != gap.exit->getParent()) {
		if (Obstacle obstacle = check(block, suspects)) {
			if (!gap.obstacle && !succ_empty(block))
				gap.obstacle = obstacle;
			return false;
		}
	}

	for (BasicBlock *next : successors(block)) {
		if (leads_to_enter(next)) {
			gap.edges.insert({ block, next });
			leads = true;
		}
	}
	if (leads) {
		gap.blocks.insert(block);
		gap.suspects.insert(suspects.begin(), suspects.end());
	}
	return leads;
}

Gap::Gap(CallInst *exit, Effects &effects, AAResults &aliases, const LoopInfo &loops) : exit(exit)
{
	Search(*this, effects, aliases, loops).leads_to_enter(exit->getParent());
}

static Instruction *first_after_phis(BasicBlock *block)
{
	return &*find_if(*block, [](Instruction &inst) { return !isa<PHINode>(inst); });
}

class Gap::Bridge
{
public:
	explicit Bridge(Gap &gap) : gap(gap), builder(gap.exit)
	{
	}
	void build(Value *keep);

private:
	BasicBlock *copy_of(BasicBlock *block)
	{
		return cast<BasicBlock>(copies[block]);
	}
	BasicBlock *add_block();
	void copy(BasicBlock *block);
	void connect(BasicBlock *from, BasicBlock *to, BasicBlock *source, BasicBlock *target);
	Value *may_go_on(BasicBlock *from, BasicBlock *to);
	BasicBlock *route(BasicBlock *from, BasicBlock *to);
	void reconcile(Instruction *original);

	Gap &gap;
	IRBuilder<> builder;
	Value *held = nullptr;
	DenseMap<const Value *, Value *> copies;
	SmallVector<Instruction *> originals;
};

BasicBlock *Gap::Bridge::add_block()
{
	BasicBlock *block = BasicBlock::Create(builder.getContext(), "", gap.exit->getFunction());

	builder.SetInsertPoint(block);
	return block;
}

/* Values from other blocks are left to reconcile(), and the edges to route(). */
void Gap::Bridge::copy(BasicBlock *block)
{
	ValueToValueMapTy local;
	BasicBlock *twin = CloneBasicBlock(block, local, ".held", block->getParent());

	copies[block] = twin;
	remapInstructionsInBlocks(SmallVector<BasicBlock *, 1>{ twin }, local);
	twin->getTerminator()->setMetadata(LLVMContext::MD_loop, nullptr);
	for (Instruction &inst : *block) {
		copies[&inst] = local[&inst];
		originals.push_back(&inst);
	}
	for (PHINode &phi : twin->phis())
		while (phi.getNumIncomingValues())
			phi.removeIncomingValue(0U, false);
}

/* Tells @target's phis that the new edge from @source stands for the edge @from -> @to. */
void Gap::Bridge::connect(BasicBlock *from, BasicBlock *to, BasicBlock *source, BasicBlock *target)
{
	for (PHINode &phi : to->phis())
		cast<PHINode>(target == to ? &phi : copies[&phi])
			->addIncoming(phi.getIncomingValueForBlock(from), source);
}

/* Whether the bridge can go on into @to, where an earlier bridge may have left phis. */
Value *Gap::Bridge::may_go_on(BasicBlock *from, BasicBlock *to)
{
	Instruction *next = first_after_phis(to);

	if (op_of(next) == Op::ENTER)
		return builder.CreateICmpEQ(next->getOperand(0)->DoPHITranslation(to, from), held);
	if (!gap.suspects.count(next))
		return builder.getTrue();

	Type *type = next->getModule()->getDataLayout().getIntPtrType(held->getType());
	uint64_t last = MemoryLocation::get(next).Size.getValue() - 1;
	Value *pointer = getLoadStorePointerOperand(next)->DoPHITranslation(to, from);
	Value *start = builder.CreatePtrToInt(pointer, type);
	Value *end = builder.CreateAdd(start, ConstantInt::get(type, last));

	return builder.CreateICmpUGE(builder.CreateSub(end, builder.CreatePtrToInt(held, type)),
				     ConstantInt::get(type, last + WORD_SIZE));
}

/* Where the bridge goes when the original goes from @from to @to. */
BasicBlock *Gap::Bridge::route(BasicBlock *from, BasicBlock *to)
{
	BasicBlock *leave = add_block();

	if (op_of(first_after_phis(from)) != Op::ENTER)
		builder.Insert(gap.exit->clone())->setOperand(0, held);
	builder.CreateBr(to);
	connect(from, to, leave, to);
	if (!gap.edges.count({ from, to }))
		return leave;

	BasicBlock *test = add_block();

	builder.CreateCondBr(may_go_on(from, to), copy_of(to), leave);
	connect(from, to, test, copy_of(to));
	return test;
}

/* Gives each use of a value the original or the copy, whichever ran last. */
void Gap::Bridge::reconcile(Instruction *original)
{
	auto *twin = cast<Instruction>(copies[original]);
	SmallVector<Use *> uses;
	SSAUpdater updater;

	for (Use &use : original->uses())
		if (isa<PHINode>(use.getUser()) ||
		    cast<Instruction>(use.getUser())->getParent() != original->getParent())
			uses.push_back(&use);

	updater.Initialize(original->getType(), original->getName());
	updater.AddAvailableValue(original->getParent(), original);
	updater.AddAvailableValue(twin->getParent(), twin);
	for (Use *use : uses)
		updater.RewriteUse(*use);
}

void Gap::Bridge::build(Value *keep)
{
	BasicBlock *first = gap.exit->getParent();
	Instruction *fork = first->getSinglePredecessor()->getTerminator();
	Value *lock = gap.exit->getArgOperand(0);

	/* A value of its own, which stays as it is if the gap computes the address anew. */
	held = IRBuilder<>(fork).Insert(new BitCastInst(lock, lock->getType()), "held");
	for (BasicBlock *block : gap.blocks)
		copy(block);
	for (BasicBlock *block : gap.blocks)
		for (unsigned int i = 0; i < succ_size(block); i++)
			copy_of(block)->getTerminator()->setSuccessor(
				i, route(block, block->getTerminator()->getSuccessor(i)));
	builder.SetInsertPoint(fork);
	builder.CreateCondBr(keep, copy_of(first), first);
	fork->eraseFromParent();

	for (Instruction *original : originals)
		reconcile(original);
	for (Instruction *original : originals) {
		if (op_of(original) != Op::NONE) {
			copies[original]->replaceAllUsesWith(builder.getInt32(0));
			cast<Instruction>(copies[original])->eraseFromParent();
		}
	}
}

void Gap::bridge(Value *keep)
{
	Bridge(*this).build(keep);
}
} // namespace marklock
