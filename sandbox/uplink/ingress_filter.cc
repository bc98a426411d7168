#include "sandbox/uplink/ingress_filter.h"

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>

#include "base/netlink.h"
#include "sandbox/uplink/bpf.h"

namespace picket::sandbox {
namespace {

constexpr uint32_t kFilterHandle = 0x706b74;  // "pkt".
constexpr uint32_t kFirstPriority = 1;

Result<> ChangeTrafficControl(uint16_t type, uint16_t flags, const tcmsg& subject,
                              std::string_view attributes) {
  const OwnedFd link = TRY(Own(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)));
  TRY(WriteAll(link.get(),
               NetlinkRequest(type, flags | NLM_F_ACK, Encode(subject).append(attributes))));
  struct {
    nlmsghdr head;
    nlmsgerr outcome;
  } answer{};
  TRY(Succeeded(recv(link.get(), &answer, sizeof answer, 0)));
  if (answer.outcome.error != 0) return Errno{-answer.outcome.error};
  return Ok{};
}

std::string KindAttribute(std::string kind) { return NetlinkAttribute(TCA_KIND, kind += '\0'); }

tcmsg FilterOf(int interface) {
  return {.tcm_ifindex = interface,
          .tcm_handle = kFilterHandle,
          .tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
          .tcm_info = kFirstPriority << 16 | htons(ETH_P_ALL)};
}

Result<OwnedFd> LoadCallThrough(int array) {
  BpfAssembler code;
  code.PointTo(BPF_REG_2, array, BPF_PSEUDO_MAP_FD);
  code.Compute(BPF_MOV, BPF_REG_3, 0);
  code.Call(BPF_FUNC_tail_call);
  code.Return(TC_ACT_UNSPEC);
  return code.Load(BPF_PROG_TYPE_SCHED_CLS);
}

}  // namespace

Result<IngressFilter> IngressFilter::Attach(int interface, int program) {
  OwnedFd array = TRY(MakeBpfMap(BPF_MAP_TYPE_PROG_ARRAY, sizeof program, 1));
  TRY(PutBpfProgram(array.get(), program));
  const OwnedFd caller = TRY(LoadCallThrough(array.get()));

  // The hook is never taken away again, since others may have come to use it.
  const tcmsg hook{
      .tcm_ifindex = interface, .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0), .tcm_parent = TC_H_CLSACT};
  const Result<> hooked =
      ChangeTrafficControl(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, hook, KindAttribute("clsact"));
  if (!hooked.Is(EEXIST)) TRY(hooked);
  const std::string options =
      NetlinkAttribute(TCA_BPF_FD, Encode(caller.get())) +
      NetlinkAttribute(TCA_BPF_FLAGS, Encode(uint32_t{TCA_BPF_FLAG_ACT_DIRECT}));
  TRY(ChangeTrafficControl(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, FilterOf(interface),
                           KindAttribute("bpf") + NetlinkAttribute(TCA_OPTIONS, options)));
  return IngressFilter(interface, std::move(array));
}

IngressFilter::~IngressFilter() {
  if (!array_.valid()) return;
  // The interface may have gone.
  ChangeTrafficControl(RTM_DELTFILTER, 0, FilterOf(interface_), KindAttribute("bpf")).IgnoreError();
}

}  // namespace picket::sandbox
