// Runs the kernels on the host: group after group, with one fiber for each thread. A thread runs
// alone from one barrier to the next, so a missing barrier gives a wrong result in at least one of
// the two thread orders.

#include "device.h"
#include "fiber.h"

// Made by build.rs: includes every file under kernels/, and defines KERNELS(X).
#include "kernels.h"

extern "C" char __start_twinsor_shared[], __stop_twinsor_shared[];

Index threadIdx, blockIdx;

namespace {

using Kernel = void(Params, const float*, const float*, float*);

// Not a power of two, or the tops of all stacks would share one set of the cache.
constexpr size_t STACK_BYTES = 64 * 1024 + 320;

struct {
    Kernel* kernel;
    Params params;
    const float *a, *b;
    float* out;
} launch;

Fiber scheduler;
Fiber threads[GROUP_SIZE];
bool finished[GROUP_SIZE];
alignas(64) char stacks[GROUP_SIZE][STACK_BYTES];

void run_thread() {
    launch.kernel(launch.params, launch.a, launch.b, launch.out);
    finished[threadIdx.x] = true;
    threads[threadIdx.x].switch_to(scheduler);
}

// False if some threads returned while others waited at a barrier.
bool run_group(bool reverse) {
    memset(__start_twinsor_shared, 0xFF, __stop_twinsor_shared - __start_twinsor_shared);
    for (u32 thread = 0; thread < GROUP_SIZE; thread++) {
        threads[thread].reset(stacks[thread], STACK_BYTES, run_thread);
        finished[thread] = false;
    }
    u32 returned = 0;
    while (returned == 0) {
        for (u32 turn = 0; turn < GROUP_SIZE; turn++) {
            threadIdx.x = reverse ? GROUP_SIZE - 1 - turn : turn;
            scheduler.switch_to(threads[threadIdx.x]);
            returned += finished[threadIdx.x];
        }
    }
    return returned == GROUP_SIZE;
}

}  // namespace

void __syncthreads() { threads[threadIdx.x].switch_to(scheduler); }

// Returns null, or what went wrong. Not reentrant.
extern "C" const char* twinsor_sim_launch(const char* name, u32 groups, bool reverse,
                                          const void* params, size_t params_bytes, const float* a,
                                          const float* b, float* out) {
    if (params_bytes != sizeof(Params)) return "Params differs between Rust and CUDA";
    launch = {nullptr, *static_cast<const Params*>(params), a, b, out};
#define FIND(entry) \
    if (strcmp(name, #entry) == 0) launch.kernel = entry;
    KERNELS(FIND)
    if (!launch.kernel) return "no such kernel";
    for (u32 turn = 0; turn < groups; turn++) {
        blockIdx.x = reverse ? groups - 1 - turn : turn;
        if (!run_group(reverse)) return "some threads returned while others waited at a barrier";
    }
    return nullptr;
}
