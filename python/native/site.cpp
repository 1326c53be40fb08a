// The page and its access rules, so that the Ray application has the same as `quark serve`.
#include "site/site.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include "bindings.h"

namespace quark::python {

void bind_site(nb::module_& module) {
  using server::Reply;
  using server::Site;

  nb::enum_<Reply::Kind>(module, "ReplyKind")
      .value("COMPLETE", Reply::kComplete)
      .value("WORLD", Reply::kWorld)
      .value("HEALTH", Reply::kHealth)
      .value("METRICS", Reply::kMetrics);
  nb::class_<Reply>(module, "Reply")
      .def_ro("kind", &Reply::kind)
      .def_ro("status", &Reply::status)
      .def_ro("headers", &Reply::headers)
      .def_ro("body", &Reply::body);
  nb::class_<Site>(module, "Site")
      .def(nb::init<std::optional<std::string>, const std::vector<std::string>&>())
      .def("respond", [](const Site& site, const std::string& method, const std::string& target,
                         const std::map<std::string, std::string>& headers) {
        return site.respond({method, target, headers});
      });
  module.def("make_token", server::make_token);
}

}  // namespace quark::python
