/* Collective communication between processes, in libhccl.so. docs/collectives.md describes it.
 *
 * The parameter lists, the layouts and the numbers of dtypes and reductions are those that
 * torch_npu was seen to use. aclGetRecentErrMsg gives the text of a failure. */
#ifndef OPSNN_HCCL_HCCL_H_
#define OPSNN_HCCL_HCCL_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers of the failures are our own. After any of the last three, a communicator refuses
 * further calls. */
typedef enum HcclResult OPSNN_ENUM_BASE {
  HCCL_SUCCESS = 0,
  HCCL_E_BAD_ARGUMENT = 101,
  HCCL_E_UNSUPPORTED = 102,
  HCCL_E_INTERNAL = 103,
  HCCL_E_LOST_RANK = 104,
  HCCL_E_TIMED_OUT = 105,
  HCCL_E_MISMATCH = 106 /* The ranks made different calls. */
} HcclResult;

typedef enum HcclDataType OPSNN_ENUM_BASE {
  HCCL_DATA_TYPE_INT8 = 0,
  HCCL_DATA_TYPE_INT16 = 1,
  HCCL_DATA_TYPE_INT32 = 2,
  HCCL_DATA_TYPE_FP16 = 3,
  HCCL_DATA_TYPE_FP32 = 4,
  HCCL_DATA_TYPE_INT64 = 5,
  HCCL_DATA_TYPE_UINT64 = 6,
  HCCL_DATA_TYPE_UINT8 = 7,
  HCCL_DATA_TYPE_UINT16 = 8,
  HCCL_DATA_TYPE_UINT32 = 9,
  HCCL_DATA_TYPE_FP64 = 10,
  HCCL_DATA_TYPE_BFP16 = 11,
  HCCL_DATA_TYPE_FP8E4M3 = 15,
  HCCL_DATA_TYPE_FP8E5M2 = 16
} HcclDataType;

typedef enum HcclReduceOp OPSNN_ENUM_BASE {
  HCCL_REDUCE_SUM = 0,
  HCCL_REDUCE_PROD = 1,
  HCCL_REDUCE_MAX = 2,
  HCCL_REDUCE_MIN = 3
} HcclReduceOp;

typedef void* HcclComm;

#define HCCL_ROOT_INFO_BYTES 4108
typedef struct HcclRootInfo {
  char bytes[HCCL_ROOT_INFO_BYTES];
} HcclRootInfo;

#define COMM_NAME_MAX_LENGTH 128
/* The start of a client's configuration. Only named fields that lie within `size` are read. */
typedef struct HcclCommConfig {
  uint64_t size;
  char unread[24];
  char hcclCommName[COMM_NAME_MAX_LENGTH];
  char alsoUnread[156];
  int32_t hcclExecTimeOut; /* Seconds. 0 is for ever, and a negative number the default. */
} HcclCommConfig;

/* The process of rank 0 makes a root info, and gives the others its bytes by any means. Every rank
 * then joins with it, and waits for the rest. It serves for one communicator. */
HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo);
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);

/* Waits until what was sent has been received. A call that still waits on another thread fails. */
HcclResult HcclCommDestroy(HcclComm comm);

/* `name` has room for COMM_NAME_MAX_LENGTH characters. */
HcclResult HcclGetCommName(HcclComm comm, char* name);

/* A failure that no call has reported, which is that of a send that had already returned. */
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError);

/* How many of a configuration's options are understood; the name is the third. */
uint32_t HcclGetCommConfigCapability(void);

/* Results are repeatable whatever the value. */
typedef enum HcclConfig OPSNN_ENUM_BASE { HCCL_DETERMINISTIC = 0 } HcclConfig;
typedef union HcclConfigValue {
  int32_t value;
} HcclConfigValue;
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);

/* A collective waits for the stream's earlier work, and is complete when it returns. Buffers may
 * overlap. Counts and displacements are in elements; an array of them has a uint64_t for each rank.
 * A reduction takes the ranks in order, and 16-bit floats in fp32. A capture records the call. */
HcclResult HcclAllReduce(const void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(const void* sendBuf, void* recvBuf, uint64_t count, HcclDataType dataType,
                      HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(const void* sendBuf, void* recvBuf, uint64_t recvCount,
                             HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                             aclrtStream stream);
HcclResult HcclReduceScatterV(const void* sendBuf, const void* sendCounts, const void* sendDispls,
                              void* recvBuf, uint64_t recvCount, HcclDataType dataType,
                              HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void* buf, uint64_t count, HcclDataType dataType, uint32_t root,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(const void* sendBuf, void* recvBuf, uint64_t recvCount,
                       HcclDataType dataType, uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather(const void* sendBuf, void* recvBuf, uint64_t sendCount,
                         HcclDataType dataType, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGatherV(const void* sendBuf, uint64_t sendCount, void* recvBuf,
                          const void* recvCounts, const void* recvDispls, HcclDataType dataType,
                          HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAll(const void* sendBuf, uint64_t sendCount, HcclDataType sendType,
                        void* recvBuf, uint64_t recvCount, HcclDataType recvType, HcclComm comm,
                        aclrtStream stream);
HcclResult HcclAlltoAllV(const void* sendBuf, const void* sendCounts, const void* sendDispls,
                         HcclDataType sendType, void* recvBuf, const void* recvCounts,
                         const void* recvDispls, HcclDataType recvType, HcclComm comm,
                         aclrtStream stream);
/* Element [i][j] of the matrix is what rank i sends to rank j. Parts lie one after another. */
HcclResult HcclAlltoAllVC(const void* sendBuf, const void* sendCountMatrix, HcclDataType sendType,
                          void* recvBuf, HcclDataType recvType, HcclComm comm, aclrtStream stream);

/* A send copies its data and returns. A receive returns at once, and the stream's later work waits
 * for the data, but for sends and receives of other memory. */
HcclResult HcclSend(const void* sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank,
                    HcclComm comm, aclrtStream stream);
HcclResult HcclRecv(void* recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank,
                    HcclComm comm, aclrtStream stream);

typedef enum HcclSendRecvType OPSNN_ENUM_BASE { HCCL_SEND = 0, HCCL_RECV = 1 } HcclSendRecvType;
typedef struct HcclSendRecvItem {
  HcclSendRecvType type;
  void* buf;
  uint64_t count;
  HcclDataType dataType;
  uint32_t remoteRank;
} HcclSendRecvItem;
HcclResult HcclBatchSendRecv(const HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream);

/* A thread's receives between these two, which may nest, begin at the last end. */
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_HCCL_HCCL_H_ */
