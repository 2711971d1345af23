#pragma once

// This is Lanewise's stand-in for the ACL runtime. Device 0 is this machine's CPU and memory. After
// a failure, aclGetRecentErrMsg() says what was wrong.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
// With a fixed underlying type, any int is a valid value, so an unknown one can be safely refused.
#define LANEWISE_ACL_ENUM(name) enum name : int
extern "C" {
#else
#define LANEWISE_ACL_ENUM(name) enum name
#endif
#pragma GCC visibility push(default)

typedef int aclError;
typedef uint16_t aclFloat16;
typedef void* aclrtContext;
typedef void* aclrtEvent;
typedef void* aclrtStream;  ///< Null is the default stream of the current context.

// These are constants rather than macros, because AsdSip::ErrorType has an ACL_SUCCESS of its own.
static const int ACL_SUCCESS = 0;
static const int ACL_ERROR_NONE = 0;
static const int ACL_ERROR_INVALID_PARAM = 100000;
static const int ACL_ERROR_UNINITIALIZE = 100001;
static const int ACL_ERROR_REPEAT_INITIALIZE = 100002;
static const int ACL_ERROR_OP_INPUT_NOT_MATCH = 100021;
static const int ACL_ERROR_OP_OUTPUT_NOT_MATCH = 100022;
static const int ACL_ERROR_UNSUPPORTED_DATA_TYPE = 100026;
static const int ACL_ERROR_FORMAT_NOT_MATCH = 100027;
static const int ACL_ERROR_BAD_ALLOC = 200000;
static const int ACL_ERROR_INVALID_DEVICE = 200002;
static const int ACL_ERROR_INVALID_RESOURCE_HANDLE = 200005;
static const int ACL_ERROR_INTERNAL_ERROR = 500000;
static const int ACL_ERROR_RT_VECTOR_CORE_EXCEPTION = 507035;

// clang-format off
typedef LANEWISE_ACL_ENUM(aclDataType) {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_COMPLEX64 = 16,
  ACL_COMPLEX128 = 17,
  ACL_BF16 = 27
} aclDataType;

typedef LANEWISE_ACL_ENUM(aclFormat) {
  ACL_FORMAT_UNDEFINED = -1,
  ACL_FORMAT_NCHW = 0,
  ACL_FORMAT_NHWC = 1,
  ACL_FORMAT_ND = 2,
  ACL_FORMAT_NC1HWC0 = 3,
  ACL_FORMAT_FRACTAL_NZ = 29,
  ACL_FORMAT_NCDHW = 30,
  ACL_FORMAT_NCL = 47
} aclFormat;

typedef LANEWISE_ACL_ENUM(aclrtMemcpyKind) {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
  ACL_MEMCPY_DEFAULT = 4
} aclrtMemcpyKind;

typedef LANEWISE_ACL_ENUM(aclrtMemMallocPolicy) {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE_ONLY = 1,
  ACL_MEM_MALLOC_NORMAL_ONLY = 2
} aclrtMemMallocPolicy;

typedef LANEWISE_ACL_ENUM(aclrtRunMode) {
  ACL_DEVICE = 0,
  ACL_HOST = 1
} aclrtRunMode;

typedef LANEWISE_ACL_ENUM(aclrtMemAttr) {
  ACL_DDR_MEM = 0,
  ACL_HBM_MEM = 1,
  ACL_DDR_MEM_HUGE = 2,
  ACL_DDR_MEM_NORMAL = 3,
  ACL_HBM_MEM_HUGE = 4,
  ACL_HBM_MEM_NORMAL = 5,
  ACL_DDR_MEM_P2P_HUGE = 6,
  ACL_DDR_MEM_P2P_NORMAL = 7,
  ACL_HBM_MEM_P2P_HUGE = 8,
  ACL_HBM_MEM_P2P_NORMAL = 9
} aclrtMemAttr;

typedef LANEWISE_ACL_ENUM(aclrtEventRecordedStatus) {
  ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
  ACL_EVENT_RECORDED_STATUS_COMPLETE = 1
} aclrtEventRecordedStatus;

typedef LANEWISE_ACL_ENUM(aclLogLevel) {
  ACL_DEBUG = 0,
  ACL_INFO = 1,
  ACL_WARNING = 2,
  ACL_ERROR = 3
} aclLogLevel;
// clang-format on

#define ACL_STREAM_FAST_LAUNCH 1U
#define ACL_STREAM_FAST_SYNC 2U

/// `configPath` is ignored. A forked child starts uninitialised, without its parent's handles.
aclError aclInit(const char* configPath);
aclError aclFinalize(void);

/// Returns the message of this thread's last failure, or null, and clears it. The text stays valid
/// until the next failure.
const char* aclGetRecentErrMsg(void);

/// Prints a line to standard error, with a format as for printf.
void aclAppLog(aclLogLevel logLevel, const char* func, const char* file, uint32_t line,
               const char* fmt, ...);

/// These two keep a reference count. Each reset waits for pending work, and the last one destroys
/// the default context.
aclError aclrtSetDevice(int32_t deviceId);
aclError aclrtResetDevice(int32_t deviceId);
aclError aclrtGetDevice(int32_t* deviceId);
aclError aclrtGetDeviceCount(uint32_t* count);
aclError aclrtSynchronizeDevice(void);
/// The mode is always ACL_HOST, so a program copies between host and device as it does with a PCIe
/// card.
aclError aclrtGetRunMode(aclrtRunMode* runMode);

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId);
aclError aclrtDestroyContext(aclrtContext context);
aclError aclrtSetCurrentContext(aclrtContext context);
aclError aclrtGetCurrentContext(aclrtContext* context);

/// A stream runs its work in order on a thread of its own. The first failure in that work is
/// returned, once, by the next call that waits for it.
aclError aclrtCreateStream(aclrtStream* stream);
/// `priority` and `flag` have no effect.
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t priority, uint32_t flag);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtDestroyStream(aclrtStream stream);

aclError aclrtCreateEvent(aclrtEvent* event);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtSynchronizeEvent(aclrtEvent event);
/// An event that was never recorded is complete.
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status);
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent);

/// Blocks are aligned to 64 bytes. A size of 0 is refused.
aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
/// Rounds `size` up to a multiple of 32.
aclError aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtFree(void* devPtr);
aclError aclrtMallocHost(void** hostPtr, size_t size);
aclError aclrtFreeHost(void* hostPtr);
/// Reports this machine's free and total memory in bytes, whatever `attr` is.
aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total);

/// `kind` is ignored. The synchronous forms do not wait for any stream.
aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream);
aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count);
aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream);

/// Returns the size of an element in bytes, or 0 for an unknown type.
size_t aclDataTypeSize(aclDataType dataType);
float aclFloat16ToFloat(aclFloat16 value);
/// Rounds to nearest, ties to even.
aclFloat16 aclFloatToFloat16(float value);

#pragma GCC visibility pop
#undef LANEWISE_ACL_ENUM
#ifdef __cplusplus
}
#endif
