// SPDX-License-Identifier: MIT
/* Questions about the program that every transformation asks, and the remarks. */
#include "lock.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LLVMRemarkStreamer.h>
#include <llvm/Support/Path.h>

namespace marklock
{
static constexpr const char *PASS = "marklock";
static constexpr unsigned int EXPRESSION_DEPTH = 8;

StringRef callee_name(const Value *value)
{
	const auto *call = dyn_cast_or_null<CallBase>(value);

	return call && call->getCalledFunction() ? call->getCalledFunction()->getName() : "";
}

Op op_of(const Value *value)
{
	return StringSwitch<Op>(isa<CallInst>(value) ? callee_name(value) : "")
		.Case("marklock.enter", Op::ENTER)
		.Case("marklock.try_enter", Op::ENTER)
		.Case("marklock.exit", Op::EXIT)
		.Case("marklock_notify", Op::NOTIFY)
		.Case("marklock_notify_all", Op::NOTIFY)
		.Default(Op::NONE);
}

bool is_fallback(const Instruction *inst)
{
	return isa<CallInst>(inst) && cast<CallInst>(inst)->hasFnAttr(FALLBACK);
}

bool is_pin(const Value *value)
{
	return callee_name(value) == PIN;
}

Function *declare_marker(Module &module, StringRef name)
{
	FunctionType *type = FunctionType::get(Type::getVoidTy(module.getContext()), true);
	auto *marker = cast<Function>(module.getOrInsertFunction(name, type).getCallee());

	marker->setDoesNotThrow();
	return marker;
}

SmallVector<CallInst *> operations(Function &function)
{
	SmallVector<CallInst *> found;

	for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&function))
		for (Instruction &inst : *block)
			if (op_of(&inst) == Op::ENTER || op_of(&inst) == Op::EXIT)
				found.push_back(cast<CallInst>(&inst));
	return found;
}

/* Clang does not mark __builtin_setjmp() so, nor with -fno-builtin the others. */
static bool returns_twice(const Instruction &inst)
{
	StringRef name = callee_name(&inst);

	return ends_with(name, "setjmp") || name == "getcontext" || name == "vfork";
}

bool is_tractable(const Function &function)
{
	return !function.hasOptNone() && !function.callsFunctionThatReturnsTwice() &&
	       none_of(instructions(function), returns_twice) && !function.isPresplitCoroutine() &&
	       none_of(function, [](auto &block) { return block.getTerminatingMustTailCall(); });
}

Address address_of(Value *pointer, const DataLayout &layout)
{
	APInt offset(layout.getIndexTypeSizeInBits(pointer->getType()), 0);
	Value *base = pointer->stripAndAccumulateConstantOffsets(layout, offset, true);

	return { base, offset.getSExtValue() };
}

Address lock_of(const Instruction *op)
{
	return address_of(op->getOperand(0), op->getModule()->getDataLayout());
}

MemoryLocation word_of(const Instruction *op)
{
	return MemoryLocation(op->getOperand(0), LocationSize::precise(WORD_SIZE));
}

static bool is_expression(const Value *value)
{
	return isa<GetElementPtrInst, CastInst, BinaryOperator, LoadInst>(value);
}

static bool same_expression(const Value *left, const Value *right, unsigned int depth)
{
	if (left == right)
		return true;
	if (!depth || !is_expression(left) || !is_expression(right))
		return false;

	const auto *one = cast<Instruction>(left), *other = cast<Instruction>(right);

	return one->isSameOperationAs(other) &&
	       std::equal(one->op_begin(), one->op_end(), other->op_begin(),
			  [&](Value *a, Value *b) { return same_expression(a, b, depth - 1); });
}

static bool same_expression(Address one, Address other)
{
	return one.offset == other.offset &&
	       same_expression(one.base, other.base, EXPRESSION_DEPTH);
}

bool alike(const Instruction *op, const Instruction *other)
{
	return same_expression(lock_of(op), lock_of(other));
}

SmallPtrSet<const BasicBlock *, 4> input_blocks(const Instruction *op)
{
	SmallVector<const Value *> work = { op->getOperand(0) };
	SmallPtrSet<const BasicBlock *, 4> blocks;
	SmallPtrSet<const Value *, 8> seen;

	while (!work.empty()) {
		const auto *inst = dyn_cast<Instruction>(work.pop_back_val());

		if (!inst || !seen.insert(inst).second)
			continue;
		if (is_expression(inst))
			append_range(work, inst->operand_values());
		else
			blocks.insert(inst->getParent());
	}
	return blocks;
}

/* Any call of the library's is one, unless it is known not to be. */
static bool is_observer(const Instruction &inst)
{
	StringRef name = callee_name(&inst);

	if (!starts_with(name, "marklock_"))
		return name == UNKNOWN_CALL;
	return op_of(&inst) == Op::NONE && name != "marklock_consistent" &&
	       name != "marklock_keep_repairable" && name != "marklock_init" &&
	       cast<CallBase>(inst).getCalledFunction()->isDeclaration();
}

Observers::Observers(Function &function)
{
	for (Instruction &inst : instructions(function))
		if (is_observer(inst))
			calls.push_back(cast<CallBase>(&inst));
}

const Instruction *Observers::find(const Instruction *op) const
{
	const DataLayout &layout = op->getModule()->getDataLayout();

	for (const CallBase *call : calls)
		for (Value *arg : call->args())
			if (arg->getType()->isPointerTy() &&
			    same_expression(address_of(arg, layout), lock_of(op)))
				return call;
	return nullptr;
}

static Value *value_if(Value *value, function_ref<bool(Instruction *)> succeeds, unsigned int depth)
{
	auto *inst = dyn_cast<Instruction>(value);
	SmallVector<Value *> operands;

	if (inst && op_of(inst) != Op::NONE && succeeds(inst))
		return Constant::getNullValue(inst->getType());
	if (!depth || !isa<CmpInst, BinaryOperator, CastInst, SelectInst>(value))
		return value;

	for (Value *operand : inst->operands())
		operands.push_back(value_if(operand, succeeds, depth - 1));
	Value *simple = simplifyInstructionWithOperands(inst, operands,
							inst->getModule()->getDataLayout());
	return simple ? simple : value;
}

SmallVector<BasicBlock *> successors_if(BasicBlock *block,
					function_ref<bool(Instruction *)> succeeds)
{
	Instruction *end = block->getTerminator();
	ConstantInt *known = nullptr;

	if (isa<BranchInst, SwitchInst>(end))
		known = dyn_cast<ConstantInt>(
			value_if(end->getOperand(0), succeeds, EXPRESSION_DEPTH));
	if (!known)
		return SmallVector<BasicBlock *>(successors(block));
	if (auto *choice = dyn_cast<SwitchInst>(end))
		return { choice->findCaseValue(known)->getCaseSuccessor() };
	return { end->getSuccessor(known->isZero()) };
}

Effect Effects::of(const Instruction &inst)
{
	if (const auto *call = dyn_cast<CallBase>(&inst))
		return of_call(*call);
	if (inst.mayThrow())
		return Effect::UNKNOWN;
	if (inst.isAtomic() || inst.isVolatile())
		return Effect::SHARED;
	return is_brief(inst, target) ? Effect::QUIET : Effect::SLOW;
}

/* Calls that neither use the caller's locks nor wait for its threads. A stream can do both. */
static bool is_service(StringRef name)
{
	static constexpr StringLiteral MEMORY[] = { "malloc",  "calloc", "realloc",
						    "free",    "strdup", "_ZdlPv",
						    "_ZdlPvm", "_ZdaPv", "_ZdaPvm" };
	static constexpr StringLiteral TEXT[] = { "sprintf", "snprintf", "vsnprintf",
						  "__sprintf_chk", "__snprintf_chk" };
	static constexpr StringLiteral FATAL[] = { "abort", "__assert_fail",
						   "marklock_scope_abort" };

	return is_contained(MEMORY, name) || is_contained(TEXT, name) || is_contained(FATAL, name);
}

Effect Effects::of_call(const CallBase &call)
{
	const Function *callee = call.getCalledFunction();
	LibFunc known;

	if (const auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
		return assembly->getAsmString().empty() ? Effect::SHARED : Effect::UNKNOWN;
	if (!callee || !call.doesNotThrow())
		return Effect::UNKNOWN;
	if (!callee->isDeclaration())
		return callee->isInterposable() ? Effect::UNKNOWN : of_body(*callee);
	if (is_service(callee->getName()) || op_of(&call) == Op::NOTIFY)
		return Effect::SLOW;
	if (!call.willReturn())
		return Effect::UNKNOWN;
	if (call.isVolatile())
		return Effect::SHARED;
	if (is_brief(call, target))
		return Effect::QUIET;
	if (isa<MemIntrinsic>(call) ||
	    (callee->isIntrinsic() &&
	     (call.doesNotAccessMemory() || call.hasFnAttr(Attribute::NoSync))))
		return Effect::SLOW;
	/*
	 * The string functions, and the mathematical ones, which write errno. Any other function may
	 * take locks, even if it is declared const: a getter that initialises lazily does.
	 */
	if (library.getLibFunc(call, known) &&
	    (call.onlyAccessesArgMemory() || only_writes_memory(call)))
		return Effect::SLOW;
	return Effect::UNKNOWN;
}

Effect Effects::of_body(const Function &function)
{
	Effect worst = Effect::SLOW;
	/* A recursive call finds this. */
	auto [entry, is_new] = bodies.try_emplace(&function, Effect::UNKNOWN);

	if (!is_new)
		return entry->second;

	for (const Instruction &inst : instructions(function))
		worst = std::max(worst, of(inst));
	return bodies[&function] = worst;
}

static bool is_wrapper(StringRef file)
{
	return ends_with(file, "marklock/synchronized.h") || file.contains("/include/c++/") ||
	       starts_with(sys::path::filename(file), "marklock.h");
}

/* The line of the program's own, if the instruction was inlined from a header's wrapper. */
static DebugLoc source_line(const Instruction *inst)
{
	const DILocation *line = inst->getDebugLoc();

	while (line && line->getInlinedAt() && is_wrapper(line->getFilename()))
		line = line->getInlinedAt();
	return line;
}

bool explaining(const Function &function)
{
	LLVMContext &context = function.getContext();

	return context.getLLVMRemarkStreamer() ||
	       context.getDiagHandlerPtr()->isMissedOptRemarkEnabled(PASS);
}

static std::string line_text(const DILocation *line)
{
	return (sys::path::filename(line->getFilename()) + ":" + Twine(line->getLine())).str();
}

/* One line can be inlined in many places, with a different outcome in each. */
static void emit(DiagnosticInfoIROptimization &&remark, const Instruction *at, const Twine &text)
{
	const DILocation *caller = nullptr;

	for (const DILocation *line = source_line(at); line; line = line->getInlinedAt())
		caller = line->getInlinedAt() ? line->getInlinedAt() : caller;
	remark << text.str();
	if (caller)
		remark << "; inlined at " << line_text(caller);
	at->getContext().diagnose(remark);
}

void remark_done(const Instruction *at, StringRef name, const Twine &text)
{
	emit(OptimizationRemark(PASS, name, source_line(at), at->getParent()), at, text);
}

void remark_missed(const Instruction *at, StringRef name, StringRef text, Obstacle obstacle)
{
	DebugLoc line = obstacle.where ? source_line(obstacle.where) : DebugLoc();
	std::string where = line && line.getLine() ? " (" + line_text(line) + ")" : "";

	emit(OptimizationRemarkMissed(PASS, name, source_line(at), at->getParent()), at,
	     text + ": " + obstacle.why + where);
}

AllocaInst *add_variable(Function &function, Constant *initial)
{
	IRBuilder<> builder(&function.getEntryBlock(), function.getEntryBlock().begin());
	AllocaInst *variable = builder.CreateAlloca(initial->getType());

	builder.CreateStore(initial, variable);
	return variable;
}
} // namespace marklock
