/* SPDX-License-Identifier: MIT */
#ifndef ML_CLASS_H
#define ML_CLASS_H

#include "domain/domain.h"
#include "base/settings.h"

/*
 * A lock with no class takes one of the first classes, by the call that first enters it. So a
 * place in the program that hands its locks to other threads seldom costs other places their bias.
 */
#define ML_NR_SITE_CLASSES    MARKLOCK_CLASS_OF_LEASES
#define ML_CLASS_OF_CLASSES   (MARKLOCK_CLASS_OF_LEASES + 1)
#define ML_NR_BUILTIN_CLASSES (ML_CLASS_OF_CLASSES + 1)

/* Where the prototype of a class that exists is kept. */
static inline u64 *ml_prototype_at(const struct ml_domain *domain, u32 class)
{
	return ml_table_at(&domain->prototypes, u64, class);
}

/* A word can name a class that does not exist. Its prototype is 0, which counts as revoked. */
static inline u64 ml_prototype(const struct ml_domain *domain, u32 class)
{
	uintptr_t origin = domain->prototypes.origins[0];

	/* A lock's first use comes here, so the first segment is not looked up. */
	if (unlikely(class >= ML_FIRST_SEGMENT / sizeof(u64))) {
		origin = ml_table_origin(&domain->prototypes, class);
		if (!origin)
			return 0;
	}
	/* Pairs with the compare-and-swap in class_finish(). */
	return load_acquire((u64 *)origin + class);
}

/* @class must be below ml_nr_classes(). */
static inline struct marklock_class_entry *ml_class_entry(const struct ml_domain *domain, u32 class)
{
	return ml_table_at(&domain->classes, struct marklock_class_entry, class);
}

static inline bool ml_prototype_open(u64 prototype)
{
	return marklock_word_tag(prototype) == MARKLOCK_TAG_BIASED;
}

static inline bool ml_prototype_changing(u64 prototype)
{
	return marklock_word_tag(prototype) == MARKLOCK_PROTO_REBIASING ||
	       marklock_word_tag(prototype) == MARKLOCK_PROTO_REVOKING;
}

static inline u64 ml_prototype_of(u32 class, u32 rebiases)
{
	u32 epoch = rebiases & MARKLOCK_FIELD_MAX(MARKLOCK_EPOCH_BITS);

	return (u64)rebiases << 32 | class << MARKLOCK_CLASS_SHIFT | epoch << MARKLOCK_EPOCH_SHIFT |
	       MARKLOCK_TAG_BIASED;
}

static inline u32 ml_nr_classes(const struct ml_domain *domain)
{
	/* Pairs with the increase in class_add(), after which the class has memory. */
	return (u32)min_u64(load_acquire(&domain->header->nr_classes), domain->format.max_classes);
}

static inline bool ml_may_bias(const struct ml_domain *domain)
{
	return domain->has_barrier && ml_bias_wanted();
}

/* class.c */
int ml_classes_populate(struct ml_domain *domain);
u64 ml_class_first_word(const struct ml_domain *domain, u32 class);
int ml_class_find(const struct ml_domain *domain, const char *name, u32 *class);
u32 ml_class_at(const struct ml_domain *domain, const void *address);
void ml_class_remember(const struct ml_domain *domain, u64 offset, u32 class);
const char *ml_class_recall(const struct ml_domain *domain, u64 offset);

#endif /* ML_CLASS_H */
