#include "guest-abi/transom/abi.h"
#include "guest-abi/transom/log.h"
#include "hv/vm/exits.h"

static int64_t call(struct vcpu *vcpu, uint32_t number)
{
    switch (number) {
    case TRANSOM_CALL_VERSION:
        return TRANSOM_ABI_VERSION;
    case TRANSOM_CALL_FIELDS_ATTACH:
        return fields_attach(vcpu);
    case TRANSOM_CALL_FIELDS_DETACH:
        return fields_detach(vcpu);
    case TRANSOM_CALL_LOG_OPEN:
        return write_log_open(vcpu);
    case TRANSOM_CALL_LOG_CLOSE:
        return write_log_close(vcpu);
    case TRANSOM_CALL_LOG_UPDATE:
        return write_log_update(vcpu);
    default:
        return TRANSOM_ERROR_UNKNOWN_CALL;
    }
}

enum exit_action exit_hypercall(struct vcpu *vcpu, unsigned privilege)
{
    if (privilege != 0)
        return exit_raise_ud(vcpu);
    vcpu->cpu.gpr[RAX] = call(vcpu, vcpu->cpu.gpr[RAX]);
    return EXIT_SKIP_INSTRUCTION;
}
