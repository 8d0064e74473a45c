/* One Adadelta step in place, from C. The coefficients are host scalars of the tensors' dtype. */
#include "aclnnop/aclnn_apply_adadelta.h"
#include "example.h"

static aclScalar* Scalar(float value) { return aclCreateScalar(&value, ACL_FLOAT); }

int main(void) {
  aclrtStream stream = OpenDevice();
  DeviceTensor var = Upload((float[]){1, 2}, 2);
  DeviceTensor accum = Upload((float[]){0.1F, 0.2F}, 2);
  DeviceTensor accum_update = Upload((float[]){0.01F, 0.02F}, 2);
  DeviceTensor grad = Upload((float[]){0.5F, -0.3F}, 2);
  aclScalar* lr = Scalar(0.01F);
  aclScalar* rho = Scalar(0.9F);
  aclScalar* epsilon = Scalar(1e-6F);

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = NULL;
  Check(aclnnApplyAdadeltaGetWorkspaceSize(var.tensor, accum.tensor, accum_update.tensor, lr, rho,
                                           epsilon, grad.tensor, var.tensor, accum.tensor,
                                           accum_update.tensor, &workspace_size, &executor));
  RunAndWait(aclnnApplyAdadelta, workspace_size, executor, stream);

  Expect("var", var, 0, 0.998525513);
  Expect("var", var, 1, 2.000975922);
  Expect("accum", accum, 0, 0.115);
  Expect("accum", accum, 1, 0.189);
  Expect("accumUpdate", accum_update, 0, 0.011174112);
  Expect("accumUpdate", accum_update, 1, 0.018952424);

  Check(aclDestroyScalar(lr));
  Check(aclDestroyScalar(rho));
  Check(aclDestroyScalar(epsilon));
  Release(var);
  Release(accum);
  Release(accum_update);
  Release(grad);
  CloseDevice(stream);
  return 0;
}
