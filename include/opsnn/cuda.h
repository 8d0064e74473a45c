/* Working beside other users of CUDA. This needs none of CUDA's headers. */
#ifndef OPSNN_CUDA_H_
#define OPSNN_CUDA_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a stream whose work goes to `cudaStream`, a cudaStream_t of GPU `deviceId`; null is CUDA's
 * default stream. The cudaStream_t must last until aclrtDestroyStream, which leaves it open.
 *
 * Its owner may never synchronise it through opsnn. So a bad value that a kernel found in a tensor
 * is also reported by the next operator that is launched after the kernel has ended, which then
 * does not run. */
aclError opsnnAdoptCudaStream(aclrtStream* stream, int32_t deviceId, void* cudaStream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_CUDA_H_ */
