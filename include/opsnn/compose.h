/* The C interface by which a plug-in's operator is composed of others. Authors use
 * opsnn/author.hpp, which wraps it. */
#ifndef OPSNN_COMPOSE_H_
#define OPSNN_COMPOSE_H_

#include "opsnn/plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OPSNN_MAX_NODE_RESULTS 16

/* The nodes of one call so far. It is valid, like its values, until `compose` returns. */
typedef struct opsnnComposer opsnnComposer;

/* A tensor without data: an input, a node's result, or a view of one. It never changes. */
typedef struct opsnnValue {
  int64_t id;
  aclDataType dtype;
  opsnnShape shape;
} opsnnValue;

typedef enum opsnnOperandKind OPSNN_ENUM_BASE {
  OPSNN_OPERAND_DEFAULT = 0,
  OPSNN_OPERAND_VALUES = 1,    /* `integers` has the id of a tensor, or those of a list. */
  OPSNN_OPERAND_NUMBER = 2,    /* In place of a tensor, it stands for every element. */
  OPSNN_OPERAND_INTEGERS = 3,  /* One for an integer or a flag, and any count for an array. */
  OPSNN_OPERAND_DATA_TYPE = 4, /* `integers` has the aclDataType. */
  OPSNN_OPERAND_STRING = 5
} opsnnOperandKind;

typedef struct opsnnOperand {
  opsnnOperandKind kind;
  double number;
  const int64_t* integers;
  size_t count;
  const char* string;
} opsnnOperand;

typedef enum opsnnViewKind OPSNN_ENUM_BASE {
  OPSNN_VIEW_TRANSPOSED = 0, /* Takes two axes. */
  OPSNN_VIEW_SLICED = 1,     /* Takes an axis, a start, a length and a step. */
  OPSNN_VIEW_RESHAPED = 2,   /* Takes a shape, of which one size may be -1. It may copy. */
  OPSNN_VIEW_EXPANDED = 3    /* Takes a shape to broadcast to. */
} opsnnViewKind;

/* `compose` runs while a call is planned, perhaps several times and on several threads. It gets an
 * operand for each parameter in `params`: the id of an input, a number, or for an output the
 * default. It must set every output, and returns null or the text of its failure. */
typedef struct opsnnBodies {
  const char* (*compose)(void* user, opsnnComposer* composer, const opsnnOperand* params);
} opsnnBodies;

aclnnStatus opsnnComposerGetValue(opsnnComposer* composer, int64_t id, opsnnValue* value);

/* Appends a call of the operator `name`. The operands are for its parameters other than outputs, in
 * order, and those left out take their defaults. `results` has room for OPSNN_MAX_NODE_RESULTS
 * ids, and gets one for each output. */
aclnnStatus opsnnComposerAddNode(opsnnComposer* composer, const char* name,
                                 const opsnnOperand* operands, size_t count, int64_t* results,
                                 size_t* resultCount);

aclnnStatus opsnnComposerAddView(opsnnComposer* composer, int64_t of, opsnnViewKind kind,
                                 const int64_t* numbers, size_t count, int64_t* view);

/* Gives the output that is parameter number `param` a value or a number. */
aclnnStatus opsnnComposerSetOutput(opsnnComposer* composer, size_t param,
                                   const opsnnOperand* result);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_COMPOSE_H_ */
