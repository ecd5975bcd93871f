"""What is shown to people: the server, its pages, and the static result page.

A request passes `access`, and reaches a page in `views` or an endpoint in `api`. Both ask
`queries`, which calls the index that `collection` holds, on one of its `workers`. `page` has the
cards that results are drawn as, and `app` puts it all together.
"""

import lazy_loader

# The static page is here too, and must not wait for Flask.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
