#!/usr/bin/perl
# SPDX-License-Identifier: MIT
# One thread hands numbers to four workers through a Thread::Queue.
use strict;
use warnings;
use threads;
use List::Util qw(sum);
use Thread::Queue;

my $THREADS = 4;
my $ITEMS   = 15_000;

my $queue = Thread::Queue->new;

sub work {
    my $sum = 0;

    while ( defined( my $item = $queue->dequeue ) ) {
        $sum += $item;
    }
    return $sum;
}

my @workers = map { threads->create( \&work ) } 1 .. $THREADS;
for my $item ( 1 .. $ITEMS ) {
    $queue->enqueue($item);
}
$queue->end;

sum( map { $_->join } @workers ) == $ITEMS * ( $ITEMS + 1 ) / 2
  or die "an item was lost, or came twice\n";
