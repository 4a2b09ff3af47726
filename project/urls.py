"""Every page."""

from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from chat import views
from project.metrics import metrics

urlpatterns = [
    path("", views.home, name="home"),
    path("chat/<slug:slug>/", views.page, name="chat"),
    path("chat/<slug:slug>/<slug:conversation>/", views.transcript, name="transcript"),
    path("login/", LoginView.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("metrics", metrics),
]
