// Adds a step to survey.go that opens the first device through libibverbs.
package main

// #cgo LDFLAGS: -libverbs
// #include <infiniband/verbs.h>
import "C"

func init() {
	steps["verbs"] = func(string) any {
		context := C.ibv_open_device(*C.ibv_get_device_list(nil))
		defer C.ibv_close_device(context)
		return C.GoString(&context.device.ibdev_path[0])
	}
}
