# Source this file to build and run an aclnn program against the toolkit root that it lies in.

# The path is not resolved: in the Python package's root, bin is a link.
ASCEND_HOME_PATH=$(CDPATH='' builtin cd -L -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")/.." >/dev/null && pwd -L)
export ASCEND_HOME_PATH ASCEND_TOOLKIT_HOME="$ASCEND_HOME_PATH"
export ASCEND_OPP_PATH="$ASCEND_HOME_PATH/opp"

# With its queue thread, torch_npu reports a failure late and drops all work after it.
export TASK_QUEUE_ENABLE="${TASK_QUEUE_ENABLE:-0}"

# No colon unless the variable has a value: an empty entry would mean the current directory.
export CPATH="$ASCEND_HOME_PATH/include${CPATH:+:$CPATH}"
export LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LIBRARY_PATH:+:$LIBRARY_PATH}"
export LD_LIBRARY_PATH="$ASCEND_HOME_PATH/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
