// SPDX-License-Identifier: MIT
/*
 * Escape analysis. LLVM's capture tracking finds every use of the object's address. Each must be
 * an operation on the lock, zero the whole word, stay clear of the word, or pass the object to a
 * function of which the same is true.
 */
#include "object.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/Regex.h>
#include <optional>

namespace marklock
{
static constexpr const char *ESCAPES = "the object escapes";
static constexpr const char *TOUCHED = "the program may read or write the lock's word";

class Object::Scanner final : CaptureCollector
{
public:
	Scanner(Object &object, Uses &uses)
		: object(object), uses(uses), place(uses.place),
		  layout(uses.function->getParent()->getDataLayout())
	{
	}

	bool run()
	{
		PointerMayBeCaptured(place.base, this, UINT_MAX);
		return all_of(all, [&](const Use *use) { return check(*use); });
	}

private:
	void tooManyUses() override
	{
		llvm_unreachable("there is no limit");
	}

	bool shouldExplore(const Use *use) override
	{
		all.insert(use);
		derived.insert(use->get());
		return true;
	}

	bool refuse(const char *why, const Instruction *where)
	{
		object.obstacle = { why, where };
		return false;
	}

	bool record(Instruction *inst, Event event)
	{
		uses.locks |= event.kind == Event::OPERATION ||
			      (event.callee && event.callee->locks);
		uses.enters |= op_of(inst) == Op::ENTER || (event.callee && event.callee->enters);
		return uses.events.insert({ inst, event }).second ||
		       refuse("a call is given the object twice", inst);
	}

	/* How far the word lies beyond a pointer, if that is constant. */
	std::optional<int64_t> distance(Value *pointer) const
	{
		Address address = address_of(pointer, layout);

		if (address.base != place.base)
			return std::nullopt;
		return place.offset - address.offset;
	}

	bool selects_array(GEPOperator *step) const;
	bool stays_in_array(Value *pointer) const;
	bool writes_zero(Instruction *inst, int64_t ahead) const;
	bool check_access(const Use &use, std::optional<uint64_t> size, bool writes);
	bool check_library(const Use &use, CallBase *call);
	bool check_call(const Use &use, CallBase *call);
	bool check(const Use &use);

	Object &object;
	Uses &uses;
	const Place place;
	const DataLayout &layout;
	SetVector<const Use *> all;
	SmallPtrSet<const Value *, 16> derived;
};

/*
 * Whether @step selects a member that is an array and does not hold the lock. C keeps an index
 * within its array, which LLVM's alias analysis does not use. InstCombine also writes a walk over
 * the object's bytes as an index into the array where it starts, so once that has run, only an
 * array beyond the word counts.
 */
bool Object::Scanner::selects_array(GEPOperator *step) const
{
	std::optional<int64_t> ahead = distance(step->getPointerOperand());

	for (auto type = gep_type_begin(step); ahead && type != gep_type_end(step); ++type) {
		auto *index = dyn_cast<ConstantInt>(type.getOperand());
		StructType *record = type.getStructTypeOrNull();
		int64_t size = layout.getTypeAllocSize(type.getIndexedType());

		if (!index)
			break;
		if (!record) {
			*ahead -= index->getSExtValue() * size;
			continue;
		}
		*ahead -= layout.getStructLayout(record)->getElementOffset(index->getZExtValue());
		if (type.getIndexedType()->isArrayTy() &&
		    (*ahead <= -WORD_SIZE ||
		     (object.stage == Stage::SOURCE && size && *ahead >= size)))
			return true;
	}
	return false;
}

bool Object::Scanner::stays_in_array(Value *pointer) const
{
	SmallVector<Value *> work = { pointer };
	SmallPtrSet<Value *, 8> seen;

	while (!work.empty()) {
		Value *value = work.pop_back_val();
		auto *step = dyn_cast<GEPOperator>(value);

		if (!derived.count(value) || !seen.insert(value).second)
			continue;
		if (value == place.base) {
			if (!place.in_array)
				return false;
		} else if (step) {
			APInt offset(layout.getIndexTypeSizeInBits(step->getType()), 0);

			/* As container_of() does. */
			if (step->accumulateConstantOffset(layout, offset) && offset.isNegative())
				return false;
			if (!selects_array(step))
				work.push_back(step->getPointerOperand());
		} else if (isa<BitCastInst, PHINode, SelectInst>(value)) {
			append_range(work, cast<User>(value)->operand_values());
		} else {
			return false;
		}
	}
	return true;
}

/* Whether a write puts zeroes in the word, which lies @ahead bytes into what it writes. */
bool Object::Scanner::writes_zero(Instruction *inst, int64_t ahead) const
{
	Type *word = Type::getInt64Ty(inst->getContext());
	APInt offset(layout.getIndexSizeInBits(0), ahead);
	Constant *value = nullptr;

	if (auto *fill = dyn_cast<MemSetInst>(inst)) {
		value = dyn_cast<Constant>(fill->getValue());
	} else if (auto *copy = dyn_cast<MemTransferInst>(inst)) {
		if (auto *source = dyn_cast<Constant>(copy->getRawSource()))
			value = ConstantFoldLoadFromConstPtr(source, word, offset, layout);
	} else if (auto *stored = dyn_cast<Constant>(cast<StoreInst>(inst)->getValueOperand())) {
		value = ConstantFoldLoadFromConst(stored, word, offset, layout);
	}
	return value && value->isNullValue();
}

/* An access of @size bytes, or of any number, from the pointer onwards. */
bool Object::Scanner::check_access(const Use &use, std::optional<uint64_t> size, bool writes)
{
	auto *inst = cast<Instruction>(use.getUser());
	std::optional<int64_t> ahead = distance(use.get());

	if (ahead && *ahead <= -WORD_SIZE)
		return true;
	if (!ahead || !size)
		return stays_in_array(use.get()) || refuse(TOUCHED, inst);
	if (*ahead >= 0 && uint64_t(*ahead) >= *size)
		return true;
	if (writes && *ahead >= 0 && uint64_t(*ahead + WORD_SIZE) <= *size &&
	    writes_zero(inst, *ahead))
		return record(inst, { Event::ZERO });
	return refuse(TOUCHED, inst);
}

bool Object::Scanner::check_library(const Use &use, CallBase *call)
{
	bool initialises = callee_name(call) == "marklock_init";
	std::optional<int64_t> ahead = distance(use.get());

	if (use.getOperandNo() || (op_of(call) == Op::NONE && !initialises))
		return refuse(OBSERVED, call);
	if (!ahead)
		return refuse("which lock is meant is known only at run time", call);
	if (*ahead)
		return std::abs(*ahead) >= WORD_SIZE || refuse(TOUCHED, call);
	return record(call, { initialises ? Event::ZERO : Event::OPERATION });
}

/* Whether printf() or one of its kind takes this argument, and prints no address. */
static bool is_printed_text(const CallBase *call, unsigned int number)
{
	unsigned int fixed = call->getFunctionType()->getNumParams();
	StringRef format;

	/* The format is the last fixed argument. */
	return Regex("^(__)?(f|s|sn|d)?printf(_chk)?$").match(callee_name(call)) && fixed &&
	       number >= fixed && getConstantStringInfo(call->getArgOperand(fixed - 1), format) &&
	       !Regex("%[^%a-zA-Z]*[hlLqjzt]*p").match(format);
}

/*
 * Whether a string function only reads or fills this argument. LLVM knows neither the checked forms
 * that _FORTIFY_SOURCE calls, nor the wrappers that clang makes for them.
 */
static bool is_fortified_text(const CallBase *call, unsigned int number)
{
	StringRef name = callee_name(call);

	if (!name.consume_back(".inline") &&
	    !(name.consume_front("__") && name.consume_back("_chk")))
		return false;
	if (Regex("^v?sn?printf$").match(name))
		return number == 0;
	return Regex("^(mem(cpy|move|set)|strn?(cpy|cat))$").match(name) && call->use_empty();
}

bool Object::Scanner::check_call(const Use &use, CallBase *call)
{
	Function *callee = call->getCalledFunction();
	std::optional<int64_t> ahead = distance(use.get());
	unsigned int number = use.getOperandNo();
	LibFunc known;

	if (!callee || !call->isArgOperand(&use))
		return refuse(ESCAPES, call);
	if (is_pin(call))
		return true;
	if (call->isLifetimeStartOrEnd())
		return callee->getIntrinsicID() == Intrinsic::lifetime_end ||
		       record(call, { Event::UNSET });
	if (getFreedOperand(call, &object.library) == use.get() ||
	    callee->getIntrinsicID() == Intrinsic::objectsize)
		return true;
	if (auto *memory = dyn_cast<MemIntrinsic>(call); memory && !memory->isVolatile()) {
		auto *length = dyn_cast<ConstantInt>(memory->getLength());

		return check_access(use,
				    length ? length->getZExtValue() : std::optional<uint64_t>(),
				    number == 0);
	}
	if (call->isByValArgument(number) || is_fortified_text(call, number))
		return check_access(use, std::nullopt, false);
	if (callee->isDeclaration() && starts_with(callee->getName(), "marklock"))
		return check_library(use, call);

	if (ahead && !callee->isDeclaration() && !callee->isInterposable() &&
	    number < callee->arg_size()) {
		Place inner = { { callee->getArg(number), *ahead }, stays_in_array(use.get()) };
		const Uses *inside = object.scan(inner, callee);

		if (inside && inside->returned && !call->use_empty())
			return refuse(ESCAPES, call);
		return inside && record(call, { Event::CALL, inside });
	}

	/* strcpy() and its kind keep a pointer only by returning it. */
	if (object.library.getLibFunc(*call, known) &&
	    (!captures.count(&use) || (call->onlyAccessesArgMemory() && call->use_empty())))
		return check_access(use, std::nullopt, false);
	if (callee->isDeclaration() && is_printed_text(call, number))
		return check_access(use, std::nullopt, false);
	if (!call->doesNotCapture(number))
		return refuse(ESCAPES, call);
	return stays_in_array(use.get()) || refuse(TOUCHED, call);
}

bool Object::Scanner::check(const Use &use)
{
	auto *inst = cast<Instruction>(use.getUser());

	if (auto *call = dyn_cast<CallBase>(inst))
		return check_call(use, call);
	if (isa<ICmpInst>(inst))
		return true;
	if (isa<ReturnInst>(inst) && isa<Argument>(place.base)) {
		uses.returned = true;
		return true;
	}
	if (captures.count(&use))
		return refuse(ESCAPES, inst);
	if (isa<GetElementPtrInst, BitCastInst, PHINode, SelectInst>(inst))
		return true;

	auto access = MemoryLocation::getOrNone(inst);

	if (!access || !access->Size.hasValue() ||
	    (isa<LoadInst, StoreInst>(inst) && isa<ScalableVectorType>(getLoadStoreType(inst))))
		return refuse(TOUCHED, inst);
	return check_access(use, uint64_t(access->Size.getValue()), isa<StoreInst>(inst));
}

const Uses *Object::scan(Place place, Function *function)
{
	/* A recursive call may pass another offset each time, so look for the base alone. */
	for (auto other = scanned.lower_bound({ { place.base, INT64_MIN }, false });
	     other != scanned.end() && other->first.base == place.base; ++other) {
		if (!other->second.complete) {
			obstacle = { "the object is passed to a recursive function" };
			return nullptr;
		}
	}
	if (!is_tractable(*function)) {
		obstacle = {
			"a function that uses it calls setjmp(), has a musttail call, or is optnone"
		};
		return nullptr;
	}

	Uses &uses = scanned.try_emplace(place, Uses{ place, function, {} }).first->second;

	uses.complete = uses.complete || Scanner(*this, uses).run();
	return uses.complete ? &uses : nullptr;
}
} // namespace marklock
