#pragma once

// These functions let tests prove that a call ran on the threads that they asked for.

namespace lanewise::detail {

// Normally, a small call gets one thread, and the caller of a large one may finish every task
// before a worker wakes. While threads are watched, a thread is planned for every few bytes, and
// each thread of a parallel_for() holds its first task until all the others have one too.
void watch_threads(bool on);
bool threads_are_watched();

// Returns the most threads that ran tasks of one watched parallel_for() since this was last called,
// or 1.
int take_threads_that_ran();

}  // namespace lanewise::detail
