"""Puts readings into an index, and keeps its vectors in step. Folders and stores share it."""

from ._adaptation import adapt
from ._keypoints import file_keypoints, put_keypoints
from ._reading import Reading
from ._recipes import Recipe
from ._store import Store
from ._view import View


class Writer:
    """Builds one descriptor's part of an index. Searches use any older one until `finish`."""

    def __init__(self, store: Store, recipe: Recipe, n_jobs: int | None) -> None:
        self.store, self.recipe, self.n_jobs = store, recipe, n_jobs
        recipes = store.recipes()
        self.descriptor = next((n for n, known in recipes.items() if known == recipe), 0)
        # Damage must come to light before anything is written.
        self.views = [View(self.descriptor, recipe, name).load(store) for name in recipe.views]
        if not self.descriptor:
            for abandoned in list(recipes)[1:]:
                store.drop_recipe(abandoned)
            self.descriptor = store.add_recipe(recipe)
            self.views = [View(self.descriptor, recipe, name) for name in recipe.views]
        store.set("method", recipe.method)

    def described(self) -> dict[int, bytes | None]:
        """Return the digest of each image that has a description."""
        query = "SELECT id, digest FROM images JOIN descriptions ON image = id WHERE descriptor = ?"
        return dict(self.store.db.execute(query, [self.descriptor]))

    def put(self, reading: Reading, image: int | None = None) -> int:
        """Store a reading, as the given image or else as the one with its digest."""
        store = self.store
        if image is not None:
            query = "UPDATE images SET digest = ?, area = ? WHERE id = ?"
            store.db.execute(query, (reading.digest, reading.area, image))
        elif same := store.images_with(reading.digest):
            image = same[0]
        else:
            image = store.add_image(reading.digest, reading.area)
        if reading.description is not None:
            store.put_description(self.descriptor, image, reading.description)
        if reading.keypoints is not None:
            put_keypoints(store, image, reading.keypoints)
        return image

    def checkpoint(self, is_final: bool = False) -> None:
        """Commit the rows so far, and then make them searchable."""
        self.store.commit(stay=True)
        images = self.store.searchable(self.descriptor)
        for view in reversed(self.views):
            adapt(self.store, view, images, self.n_jobs, is_final)()
            if is_final:
                self.views.pop()  # Its vectors are large, and there is more work to come.
            self.store.commit(stay=True)
        file_keypoints(self.store, is_final)

    def finish(self) -> None:
        """Adapt in earnest, and drop what is no longer needed. The caller commits."""
        self.checkpoint(is_final=True)
        self.store.drop_unnamed_images()
        for descriptor in self.store.recipes():
            if descriptor != self.descriptor:
                self.store.drop_recipe(descriptor)
