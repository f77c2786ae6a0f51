// SPDX-License-Identifier: MIT
/*
 * Four threads query one SQLite database in the current directory, each on its own connection.
 * SQLite has its default settings.
 */
#include <sqlite3.h>

#include "job.h"

#define PATH	"shop.db"
#define ROWS	10000
#define QUERIES 6000

static void expect(sqlite3 *db, int result, int expected)
{
	if (result != expected)
		errx(1, "SQLite returned %d, not %d: %s", result, expected, sqlite3_errmsg(db));
}

static sqlite3 *open_database(void)
{
	sqlite3 *db;
	int result = sqlite3_open(PATH, &db);

	expect(db, result, SQLITE_OK);
	return db;
}

static void fill(void)
{
	char *sql =
		sqlite3_mprintf("CREATE TABLE items(id INTEGER PRIMARY KEY, name, price);"
				"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n "
				"LIMIT %d) INSERT INTO items SELECT i, 'item ' || i, 2 * i FROM n",
				ROWS);
	sqlite3 *db = open_database();

	expect(db, sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(db);
	sqlite3_free(sql);
}

static int price_of(sqlite3 *db, int id)
{
	sqlite3_stmt *query;
	int price;

	expect(db, sqlite3_prepare_v2(db, "SELECT price FROM items WHERE id = ?", -1, &query, NULL),
	       SQLITE_OK);
	expect(db, sqlite3_bind_int(query, 1, id), SQLITE_OK);
	expect(db, sqlite3_step(query), SQLITE_ROW);
	price = sqlite3_column_int(query, 0);
	sqlite3_finalize(query);
	return price;
}

static void *work(void *number)
{
	unsigned int thread = *(unsigned int *)number;
	sqlite3 *db = open_database();

	for (unsigned int i = 0; i < QUERIES; i++) {
		int id = (int)((i * THREADS + thread) * 7919 % ROWS);

		if (price_of(db, id) != 2 * id)
			errx(1, "item %d has the wrong price", id);
	}
	sqlite3_close(db);
	return NULL;
}

int main(void)
{
	fill();
	run_threads(work);
	return 0;
}
