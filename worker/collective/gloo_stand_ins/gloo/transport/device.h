// See context.h.
#ifndef VLA_GLOO_STAND_INS_TRANSPORT_DEVICE_H_
#define VLA_GLOO_STAND_INS_TRANSPORT_DEVICE_H_

namespace gloo::transport {

class Device;
class UnboundBuffer {};

}  // namespace gloo::transport

#endif  // VLA_GLOO_STAND_INS_TRANSPORT_DEVICE_H_
