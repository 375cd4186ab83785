// The C++ API, less `nybble/dlpack.h`, which needs DLPack's own header.
#pragma once

#include "nybble/build.h"
#include "nybble/cast.h"
#include "nybble/checkpoint.h"
#include "nybble/data_type.h"
#include "nybble/dtype.h"
#include "nybble/error.h"
#include "nybble/futhark.h"
#include "nybble/kernel.h"
#include "nybble/process.h"
#include "nybble/quantized.h"
#include "nybble/rocroller.h"
#include "nybble/saving.h"
#include "nybble/spans.h"
#include "nybble/tensor.h"
#include "nybble/value.h"
