#pragma once

namespace nybble {

/// No exception can pass through generated code. So what the interrupt check throws is kept, the call fails,
/// and this throws it again. It returns if the check stopped nothing on this thread.
void rethrow_interruption();

}  // namespace nybble
