/* harness/suite.h: all that a file of cases needs. */
#pragma once

#include "harness/check.h"
#include "harness/connect.h"
#include "harness/expect.h"
#include "harness/fixture.h"
#include "harness/needs.h"
#include "harness/peer.h"
#include "harness/registry.h"
#include "harness/request.h"
#include "harness/wait.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
