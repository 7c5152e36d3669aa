/* Compiles only if what the extension declares of other projects' ABIs agrees with their headers.
 */
#ifdef XLA
#include "xla/ffi/api/c_api.h"
#include "xla_abi.h"
#else
#include "ATen/dlpack.h"
#define DLPACK_DLPACK_H_
#include "dlpack_abi.h"
#endif
#include <stddef.h>

#define MEMBER(Ours, ours, Theirs, theirs)                                                         \
    _Static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs), #Ours "." #ours)
#define SIZE(Ours, Theirs) _Static_assert(sizeof(Ours) == sizeof(Theirs), #Ours)
#define VALUE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)

#ifdef XLA
VALUE(XLA_MAJOR, XLA_FFI_API_MAJOR);
VALUE(XLA_METADATA_EXTENSION, XLA_FFI_Extension_Metadata);
VALUE(XLA_INVALID_ARGUMENT, XLA_FFI_Error_Code_INVALID_ARGUMENT);
VALUE(XLA_RESOURCE_EXHAUSTED, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
VALUE(XLA_OUT_OF_RANGE, XLA_FFI_Error_Code_OUT_OF_RANGE);
VALUE(XLA_PRED, XLA_FFI_DataType_PRED);
VALUE(XLA_S32, XLA_FFI_DataType_S32);
VALUE(XLA_S64, XLA_FFI_DataType_S64);
VALUE(XLA_U32, XLA_FFI_DataType_U32);
VALUE(XLA_U64, XLA_FFI_DataType_U64);
VALUE(XLA_F32, XLA_FFI_DataType_F32);
MEMBER(XlaApi, create_error, XLA_FFI_Api, XLA_FFI_Error_Create);
MEMBER(XlaApi, get_stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
MEMBER(XlaApi, get_device, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
MEMBER(XlaStreamRequest, context, XLA_FFI_Stream_Get_Args, ctx);
MEMBER(XlaStreamRequest, stream, XLA_FFI_Stream_Get_Args, stream);
SIZE(XlaStreamRequest, XLA_FFI_Stream_Get_Args);
MEMBER(XlaDeviceRequest, context, XLA_FFI_DeviceOrdinal_Get_Args, ctx);
MEMBER(XlaDeviceRequest, ordinal, XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal);
SIZE(XlaDeviceRequest, XLA_FFI_DeviceOrdinal_Get_Args);
MEMBER(XlaFrame, context, XLA_FFI_CallFrame, ctx);
MEMBER(XlaFrame, attributes, XLA_FFI_CallFrame, attrs);
#else
VALUE(DLPACK_MAJOR, DLPACK_MAJOR_VERSION);
VALUE(DLPACK_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
VALUE(DLPACK_IS_COPIED, DLPACK_FLAG_BITMASK_IS_COPIED);
SIZE(VersionedTensor, struct DLManagedTensorVersioned);
MEMBER(VersionedTensor, flags, struct DLManagedTensorVersioned, flags);
MEMBER(VersionedTensor, view, struct DLManagedTensorVersioned, dl_tensor);
MEMBER(ExchangeApi, older, DLPackExchangeAPI, header.prev_api);
MEMBER(ExchangeApi, allocate, DLPackExchangeAPI, managed_tensor_allocator);
MEMBER(ExchangeApi, object_of_owner, DLPackExchangeAPI, managed_tensor_to_py_object_no_sync);
MEMBER(ExchangeApi, view_of_object, DLPackExchangeAPI, dltensor_from_py_object_no_sync);
MEMBER(ExchangeApi, current_stream, DLPackExchangeAPI, current_work_stream);
#endif
