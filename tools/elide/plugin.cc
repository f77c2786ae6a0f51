// SPDX-License-Identifier: MIT
/*
 * The plugin's place in clang's pipeline.
 *
 *	start			enters and exits become calls of stand-ins, which have no body
 *	before inlining		private locks go, so that the inliner sees lock-free code
 *	after each InstCombine	so do those that inlining has exposed
 *	last			the rest of them; nested enters; coarsening; the bodies come back
 *
 * Meanwhile, pins keep LLVM from moving slow work past the stand-in for an enter.
 *
 * The first and the last step run together or not at all, also with LTO, so no stand-in reaches
 * an object file.
 */
#include "lock.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>

namespace marklock
{
namespace
{
constexpr StringLiteral HIDDEN[] = { "enter", "try_enter", "exit", "may_keep" };
constexpr StringLiteral MARKERS[] = { PIN, UNKNOWN_CALL };

/* What follows "marklock_" in the name of a function of the library's or its headers', or "". */
std::string api_name(const Function &function)
{
	bool is_inline = function.hasLocalLinkage() &&
			 function.hasFnAttribute(Attribute::AlwaysInline);

	if (!function.getName().contains("marklock_") || !(is_inline || function.isDeclaration()))
		return "";

	/* C++ mangles a static function's name even within extern "C". */
	std::string demangled = is_inline ? demangle(function.getName().str()) :
					    function.getName().str();
	StringRef name = StringRef(demangled).split('(').first;

	return name.consume_front("marklock_") ? name.str() : "";
}

/* The direct calls of @function. Nothing in the library throws, so none stays an invoke. */
SmallVector<CallInst *> calls_of(Function &function)
{
	SmallVector<CallInst *> calls;

	for (User *user : SmallVector<User *>(function.users())) {
		auto *call = dyn_cast<CallBase>(user);

		if (!call || call->getCalledFunction() != &function ||
		    call->getFunction()->hasOptNone())
			continue;
		call->setDoesNotThrow();
		if (auto *invoke = dyn_cast<InvokeInst>(call)) {
			BasicBlock *block = invoke->getParent();

			changeToCall(invoke);
			call = cast<CallInst>(block->getTerminator()->getPrevNode());
		}
		calls.push_back(cast<CallInst>(call));
	}
	return calls;
}

void inline_call(CallInst *call)
{
	InlineFunctionInfo info;

	InlineFunction(*call, info);
}

void inline_calls_of(Function &function)
{
	for (CallInst *call : calls_of(function))
		if (!function.isDeclaration())
			inline_call(call);
}

Function *stand_in(Module &module, StringRef name)
{
	return module.getFunction((STAND_IN + name).str());
}

std::string anchor_name(StringRef name)
{
	return (STAND_IN + name + ".body").str();
}

/* An exported pointer to the real function keeps it, and its signature, until it is needed. */
void hide(Function &real, StringRef name)
{
	Module &module = *real.getParent();
	Function *opaque = Function::Create(real.getFunctionType(), GlobalValue::ExternalLinkage,
					    STAND_IN + name, module);

	opaque->setDoesNotThrow();
	/* A call through a pointer may yet become direct. Inlined, it would be an unseen exit. */
	if (!real.isDeclaration()) {
		real.removeFnAttr(Attribute::AlwaysInline);
		real.addFnAttr(Attribute::NoInline);
	}
	for (CallInst *call : calls_of(real))
		call->setCalledFunction(opaque);
	cast<GlobalVariable>(module.getOrInsertGlobal(anchor_name(name), real.getType()))
		->setInitializer(&real);
}

bool is_in_header(const Instruction &inst)
{
	const Function &function = *inst.getFunction();

	return function.hasLocalLinkage() &&
	       starts_with(demangle(function.getName().str()), "marklock_");
}

/* What an inline function does to a lock is not known from its loads and stores. */
void mark_unknown(Function &function)
{
	for (User *user : function.users()) {
		auto *call = dyn_cast<CallBase>(user);
		SmallVector<Value *> pointers;

		if (!call || call->getCalledFunction() != &function || is_in_header(*call))
			continue;
		copy_if(call->args(), std::back_inserter(pointers),
			[](Value *arg) { return arg->getType()->isPointerTy(); });
		if (!pointers.empty())
			IRBuilder<>(call).CreateCall(
				declare_marker(*function.getParent(), UNKNOWN_CALL), pointers);
	}
}

Function *real_function(Module &module, StringRef name)
{
	GlobalVariable *anchor = module.getNamedGlobal(anchor_name(name));

	return anchor ? cast<Function>(anchor->getInitializer()) : nullptr;
}

/* Goes straight to the library. An enter tells it that no record has been begun. */
void call_slow_path(CallInst *call, StringRef name)
{
	Function *slow = call->getModule()->getFunction(("marklock_slow_" + name).str());
	SmallVector<Value *> args(call->args());

	if (slow->arg_size() > args.size())
		args.push_back(Constant::getNullValue(slow->getArg(1)->getType()));

	CallInst *direct = CallInst::Create(slow, args);

	direct->setDoesNotThrow();
	add_attribute(direct, Attribute::get(call->getContext(), Attribute::Cold));
	ReplaceInstWithInst(call, direct);
}

/* Calls the real functions again, and inlines those that the header defines. */
void reveal(Function &function)
{
	Module &module = *function.getParent();
	SmallVector<CallInst *> calls;

	for (Instruction &inst : instructions(function))
		if (starts_with(callee_name(&inst), STAND_IN))
			calls.push_back(cast<CallInst>(&inst));

	for (CallInst *call : calls) {
		if (is_contained(MARKERS, callee_name(call))) {
			call->eraseFromParent();
			continue;
		}

		StringRef name = callee_name(call).drop_front(STAND_IN.size());
		Function *real = real_function(module, name);

		call->setCalledFunction(real);
		if (real->isDeclaration())
			continue;
		if (is_fallback(call))
			call_slow_path(call, name);
		else
			inline_call(call);
	}
}

SmallVector<Function *> lock_users(Module &module)
{
	SmallPtrSet<const Function *, 16> callers;
	SmallVector<Function *> users;

	for (Function &opaque : module)
		if (starts_with(opaque.getName(), STAND_IN))
			for (User *user : opaque.users())
				callers.insert(cast<Instruction>(user)->getFunction());
	for (Function &function : module)
		if (callers.count(&function))
			users.push_back(&function);
	return users;
}

FunctionAnalysisManager &function_analyses(Module &module, ModuleAnalysisManager &analyses)
{
	return analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();
}

/* Runs @passes on a function that has been changed behind the pass manager's back. */
void rerun(FunctionPassManager &passes, Function &function, FunctionAnalysisManager &analyses)
{
	if (verifyFunction(function, &errs()))
		report_fatal_error("marklock-elide made invalid code of " + function.getName());
	analyses.invalidate(function, PreservedAnalyses::none());
	passes.run(function, analyses);
}

PreservedAnalyses preserved(bool changed)
{
	return changed ? PreservedAnalyses::none() : PreservedAnalyses::all();
}

struct HideLocks : PassInfoMixin<HideLocks> {
	static bool isRequired()
	{
		return true;
	}

	PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
	{
		SmallVector<std::pair<Function *, std::string>> api;

		for (Function &function : module)
			if (std::string name = api_name(function); !name.empty())
				api.emplace_back(&function, name);

		/* The scopes first, so that a function that is not optimised gets no stand-in. */
		for (auto &[function, name] : api)
			if (starts_with(name, "scope_") || starts_with(name, "notify"))
				inline_calls_of(*function);
		for (auto &[function, name] : api) {
			if (is_contained(HIDDEN, name))
				hide(*function, name);
			else if (!function->isDeclaration())
				mark_unknown(*function);
		}
		return preserved(!api.empty());
	}
};

/* SROA leaves a dead copy of each struct marklock_scope, which would count as an escape. */
struct DropScopes : PassInfoMixin<DropScopes> {
	PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
	{
		SmallVector<WeakTrackingVH> dead;

		for (Function *function : lock_users(module))
			for (Instruction &inst : instructions(*function))
				if (isInstructionTriviallyDead(&inst))
					dead.push_back(&inst);

		bool changed = !dead.empty();

		RecursivelyDeleteTriviallyDeadInstructions(dead);
		return preserved(changed);
	}
};

struct ElideLocks : PassInfoMixin<ElideLocks> {
	ElideLocks(Stage stage, FunctionPassManager cleanup)
		: stage(stage), cleanup(std::move(cleanup))
	{
	}

	bool elide(ArrayRef<Function *> functions, FunctionAnalysisManager &analyses)
	{
		SmallVector<Function *> changed = elide_private(functions, stage, analyses);

		for (Function *function : changed)
			rerun(cleanup, *function, analyses);
		return !changed.empty();
	}

	PreservedAnalyses run(Module &module, ModuleAnalysisManager &analyses)
	{
		return preserved(elide(lock_users(module), function_analyses(module, analyses)));
	}

	PreservedAnalyses run(Function &function, FunctionAnalysisManager &analyses)
	{
		return preserved(stand_in(*function.getParent(), "exit") &&
				 elide(&function, analyses));
	}

	Stage stage;
	FunctionPassManager cleanup;
};

struct PinSlowWork : PassInfoMixin<PinSlowWork> {
	PreservedAnalyses run(Function &function, FunctionAnalysisManager &analyses)
	{
		return preserved(pin_slow_work(function, analyses));
	}
};

struct FinishLocks : PassInfoMixin<FinishLocks> {
	explicit FinishLocks(FunctionPassManager cleanup) : cleanup(std::move(cleanup))
	{
	}

	static bool isRequired()
	{
		return true;
	}

	void optimise(Function &function, Function *may_keep, FunctionAnalysisManager &analyses)
	{
		if (!is_tractable(function))
			return;
		/* An exit that has gone can no longer be taken for that of another lock. */
		while (elide_nested(function, analyses))
			rerun(cleanup, function, analyses);
		if (explaining(function))
			explain_nested(function, analyses);
		if (merge_holds(function, may_keep, analyses))
			rerun(cleanup, function, analyses);
	}

	PreservedAnalyses run(Module &module, ModuleAnalysisManager &outer)
	{
		FunctionAnalysisManager &analyses = function_analyses(module, outer);
		SmallVector<Function *> users = lock_users(module);
		Function *may_keep = real_function(module, "may_keep");
		bool changed = false;

		if (!users.empty() && explaining(*users.front()))
			explain_private(users, analyses);
		if (may_keep)
			may_keep = cast<Function>(
				module.getOrInsertFunction("marklock.may_keep",
							   may_keep->getFunctionType())
					.getCallee());
		for (Function *function : users)
			optimise(*function, may_keep, analyses);
		for (Function *function : users) {
			reveal(*function);
			rerun(cleanup, *function, analyses);
		}

		for (StringRef name : HIDDEN) {
			if (Function *real = real_function(module, name)) {
				inline_calls_of(*real);
				module.getNamedGlobal(anchor_name(name))->eraseFromParent();
				changed = true;
			}
		}
		return preserved(changed);
	}

	FunctionPassManager cleanup;
};

/* What clang has done to a function by the time it inlines. */
FunctionPassManager first_cleanup()
{
	FunctionPassManager passes;

	passes.addPass(SimplifyCFGPass());
	passes.addPass(sroa_pass());
	passes.addPass(EarlyCSEPass());
	return passes;
}

void register_passes(PassBuilder &builder)
{
	builder.registerPipelineStartEPCallback(
		[](ModulePassManager &passes, OptimizationLevel level) {
			if (level != OptimizationLevel::O0)
				passes.addPass(HideLocks());
		});
	builder.registerPipelineEarlySimplificationEPCallback(
		[](ModulePassManager &passes, OptimizationLevel, auto...) {
			passes.addPass(DropScopes());
			passes.addPass(ElideLocks(Stage::SOURCE, first_cleanup()));
			passes.addPass(createModuleToFunctionPassAdaptor(PinSlowWork()));
		});
	builder.registerCGSCCOptimizerLateEPCallback(
		[](CGSCCPassManager &passes, OptimizationLevel) {
			passes.addPass(createCGSCCToFunctionPassAdaptor(PinSlowWork()));
		});
	builder.registerPeepholeEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
		passes.addPass(ElideLocks(Stage::INLINED, first_cleanup()));
	});
	builder.registerOptimizerLastEPCallback(
		[&builder](ModulePassManager &passes, OptimizationLevel level, auto...) {
			auto cleanup = [&] {
				return builder.buildFunctionSimplificationPipeline(
					level, ThinOrFullLTOPhase::None);
			};

			if (level == OptimizationLevel::O0)
				return;
			passes.addPass(ElideLocks(Stage::FINAL, cleanup()));
			passes.addPass(GlobalDCEPass());
			passes.addPass(FinishLocks(cleanup()));
			passes.addPass(GlobalDCEPass());
		});
}
} // namespace
} // namespace marklock

extern "C" LLVM_EXTERNAL_VISIBILITY llvm::PassPluginLibraryInfo llvmGetPassPluginInfo()
{
	return { LLVM_PLUGIN_API_VERSION, "marklock", "1", marklock::register_passes };
}
