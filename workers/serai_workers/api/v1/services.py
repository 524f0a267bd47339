"""Services with `provider = "nomad"`."""

from operator import attrgetter

from serai.security.workload_rights import READ_SERVICES
from serai_workers.api.http.paging import Page, page
from serai_workers.api.http.queries import PagedQuery, PrefixQuery
from serai_workers.api.http.routes import ClientDep, Routes
from serai_workers.api.shapes import services

routes = Routes("Services")


@routes.read("/services", READ_SERVICES)
def list_services(client: ClientDep, query: PrefixQuery) -> Page:
    """The filter reads each instance, as `service/NAME` shows it. A service is listed if any instance passes."""
    wanted, named = query.new_filter(), (each for each in client.services() if each.name.startswith(query.prefix))
    passing = (each for each in named if not wanted or wanted.matches(services.registration(each)))
    return Page(services.catalogue(passing), "")


@routes.read("/service/{name}", READ_SERVICES)
def list_service_instances(client: ClientDep, name: str, query: PagedQuery) -> Page:
    return page(client.services(name), attrgetter("id"), query, services.registration)
