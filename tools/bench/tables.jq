# SPDX-License-Identifier: MIT
# The benchmark's JSON as Markdown: the one section that $section names. See publish.

def peers: ["glibc", "adaptive", "nsync", "Abseil", "parking_lot"];

def fixed($decimals):
	(fabs * pow(10; $decimals) | round | tostring) as $digits
	| (("0" * ($decimals + 1 - ($digits | length))) + $digits) as $padded
	| (if . < 0 then "-" else "" end) + $padded[:-$decimals] + "." + $padded[-$decimals:];

def commas: if length > 3 then (.[:-3] | commas) + "," + .[-3:] else . end;

def figure:
	if . == null then ""
	elif . >= 100 or . == round then round | tostring | commas
	elif . >= 10 then fixed(1)
	elif . >= 0.1 or . < 0 then fixed(2)
	else fixed(1 - (log10 | floor))
	end;

def line: "| " + join(" | ") + " |";

# The input is an array of rows, each an array of cells. A title that ends in ":" is of numbers.
def table($titles):
	($titles | map(rtrimstr(":")) | line),
	"|" + ($titles | map(if endswith(":") then "--:" else "---" end) | join("|")) + "|",
	(.[] | line);

def result:
	if .kind == "ratio" then (.shown | fixed(2)) + "x" else .shown | figure end
	+ if .interval then " [" + (.interval | map(fixed(2)) | join(", ")) + "]" else "" end;

def goal:
	{ratio: "\(.goal)x", at_most: "at most \(.goal)", at_least: "at least \(.goal)"}[.kind]
	+ if .met then "" else ", **missed**" end;

def verdict: "\(result) \(.against) (\(goal))";

# The larger, the better the goal is met.
def margin: if .kind == "at_most" then .goal - .value else .value / .goal end;

def cell($lock; $metric): .locks[$lock] | if .failed then "FAILED" else .[$metric] | figure end;

def fastest_peer:
	[.locks | to_entries[] | select((.key | IN(peers[])) and .value.time_ns)]
	| min_by(.value.time_ns) | "\(.value.time_ns | figure) (\(.key))";

def in_first_order: reduce .[] as $each ([]; if index([$each]) then . else . + [$each] end);

def locks: .columns as $all | [.rows[].locks | keys[]] as $used | $all | map(select(IN($used[])));

# The rows that pass the test, with each lock's figure in what the row is judged by.
def times(test):
	.rows |= map(select(test))
	| locks as $locks
	| [.rows[] | . as $row | ["`\(.label)`" + if .judged == "cpu_ns" then ", CPU" else "" end]
		+ [$locks[] as $lock | cell($lock; .judged)]
		+ [if .not_run then "not run" else
			[.goals[] | select(.metric | IN($row.judged, "threads_woken")) | verdict]
			| join("; ") end]]
	| table(["Row"] + ($locks | map(. + ":")) + ["Result (goal)"]);

# The rows that pass the test. $metrics maps titles to metrics, and a cell has all locks' figures.
def side_by_side(test; $metrics):
	.rows |= map(select(test and (.not_run | not)))
	| locks as $locks
	| "Each cell is \($locks | join(" / ")).", "",
	([.rows[] | ["`\(.label)`"] + [$metrics[] as $metric
		| [$locks[] as $lock | cell($lock; $metric) | sub("^$"; "-")] | join(" / ")]]
	| table(["Row"] + ($metrics | keys_unsorted)));

def machine:
	.machine
	| "Measured on \(.cpus) CPUs, \(.cpu), with Linux \(.kernel)"
	+ if .emulated then ", in an **emulated** guest." else "." end,
	"There one atomic costs \(.atomic_ns | fixed(2)) ns, and an empty call into a shared library"
	+ " \(.empty_call_ns | fixed(2)) ns.";

def backend:
	"marklock ran on the \([.rows[].locks.marklock.backend | values] | unique | join(" and "))"
	+ " back end.";

# Each goal of each headline workload, in the size and the shape that meet it worst.
def headline:
	INDEX(.rows[]; .label) as $rows
	| [.headlines[] | .row = $rows[.label]
		| select(.row.group != "programs")
		| select(.goal.kind != "ratio" or .goal.against == "fastest peer")
		| .key = [.row.workload, .goal.against]] as $findings
	| [($findings | map(.key) | in_first_order)[] as $key
		| $findings | map(select(.key == $key)) | min_by(.goal | margin)
		| .goal as $goal | .row
		| if $goal.kind == "ratio" then
			[.summary, "`\(.label)`", cell("marklock"; "time_ns"), fastest_peer]
		else
			["\(.workload): \($goal.against)", "`\(.label)`", "", ""]
		end + ($goal | [result, goal])]
	| table(["Workload", "Worst row", "marklock, ns:", "Fastest peer:", "Result:", "Goal"]);

def programs:
	([.rows[] | select(.group == "programs")] | sort_by(.headline | not)
		| map(["`\(.label)`" + if .headline then " +" else "" end, .summary]
			+ [.locks["glibc", "preload"].time_ns | if . then . / 1000 else . end | figure]
			+ (.goals[0] | if . then [result, goal] else ["", ""] end))
		| table(["Row", "Job", "glibc, µs:", "preloaded, µs:", "Result:", "Goal"])),
	(.programs_mean | select(.time) | "",
		"The geometric mean of the rows marked + is \(.time | result) (goal \(.time | goal))"
		+ if .cpu then ", and \(.cpu | result) in CPU time." else "." end);

def shapes:
	[.rows[] | select(.shape)] as $rows
	| ($rows | map(.workload) | in_first_order) as $workloads
	| [($rows | map(.shape) | in_first_order)[] as $shape
		| [$shape] + [$rows[] | select(.shape == $shape)
			| "\(cell("marklock"; "time_ns")) ns, \(.goals[0] | result),"
			+ " \(cell("marklock"; "instructions_added"))"]]
	| table(["Shape"] + ($workloads | map("`\(.)`")));

def instructions:
	.rows |= map(select(.label | IN("own", "own:gcc-method", "after-two", "calls")))
	| [locks[] | select(startswith("JVM") | not)] as $locks
	| [.rows[] | ["`\(.label)`"] + [$locks[] as $lock | cell($lock; "instructions_added")]]
	| table(["Row"] + ($locks | map(. + ":")));

def is_counters: .workload | startswith("counters-");
def is_cramped: .workload | test("^(region|pinned|hog)-");
def is_plain: .group or .shape or is_counters or .workload == "fairness" | not;

if $section == "machine" then machine, backend
elif $section == "headline" then headline
elif $section == "programs" then programs
elif $section == "jobs" then .rows |= map(select(.headline)) | programs
elif $section == "ratios" then .headlines |= map(select(.goal.kind == "ratio")) | headline
elif $section == "shapes" then shapes
elif $section == "instructions" then instructions
elif $section == "private" then times(is_plain and (is_cramped | not))
elif $section == "cramped" then times(is_plain and is_cramped)
elif $section == "sleepers" then times(.group == "sleepers")
elif $section == "readers" then times(.group == "readers")
elif $section == "counters" then times(is_counters)
elif $section == "fairness" then
	side_by_side(.workload == "fairness"; {
		"CPU time": "cpu_ns", "least share, %": "least_share_percent",
		"99.9% wait": "wait_p999_ns", "longest tenure": "longest_tenure_ns",
		"tenures > 1 ms, %": "time_in_tenures_over_1ms_percent"})
elif $section == "visits" then
	side_by_side(.workload == "look-in"; {"one visit": "visit_ns"})
elif $section == "guest" then
	machine, "", side_by_side(true; {
		"time, ns": "time_ns", "system calls": "system_calls",
		"context switches": "context_switches"})
else error("no section is named \($section)")
end
