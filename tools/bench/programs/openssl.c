// SPDX-License-Identifier: MIT
/* Four threads sign short messages with OpenSSL's one-call HMAC, which looks its algorithms up. */
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "job.h"

#define MESSAGES 64
#define ROUNDS	 500

static unsigned char expected[MESSAGES][SHA256_DIGEST_LENGTH];

static void sign(unsigned int number, unsigned char signature[SHA256_DIGEST_LENGTH])
{
	static const char key[] = "a key that all the threads share";
	unsigned char message[100];

	memset(message, (int)number, sizeof(message));
	if (!HMAC(EVP_sha256(), key, sizeof(key), message, sizeof(message), signature, NULL))
		errx(1, "HMAC() has failed");
}

static void *work(void *number)
{
	unsigned int thread = *(unsigned int *)number;

	for (unsigned int i = thread; i < thread + ROUNDS * MESSAGES; i++) {
		unsigned char signature[SHA256_DIGEST_LENGTH];

		sign(i % MESSAGES, signature);
		if (memcmp(signature, expected[i % MESSAGES], sizeof(signature)) != 0)
			errx(1, "message %u has another signature than before", i % MESSAGES);
	}
	return NULL;
}

int main(void)
{
	for (unsigned int i = 0; i < MESSAGES; i++)
		sign(i, expected[i]);
	run_threads(work);
	return 0;
}
