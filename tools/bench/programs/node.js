#!/usr/bin/node
// SPDX-License-Identifier: MIT
// Node reads small files in the current directory, on its default pool of four threads.
'use strict';

const assert = require('assert');
const fs = require('fs/promises');

const FILES = 64;
const READS = 50;

async function writeAndRead(number) {
	const path = `${number}.txt`;
	const text = `the text of file ${number}\n`;

	await fs.writeFile(path, text);
	for (let i = 0; i < READS; i++)
		assert.strictEqual(await fs.readFile(path, 'utf8'), text);
}

// Node also ends when nothing is pending, so a lost request must not look like success.
process.exitCode = 1;
Promise.all(Array.from({ length: FILES }, (_, number) => writeAndRead(number))).then(() => {
	process.exitCode = 0;
});
